apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: sessionsandbox
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/sessionsandbox.git
    targetRevision: main
    path: charts/sessionsandbox
    helm:
      valuesObject:
        image: {repository: registry.example.com/sessionsandbox}
  destination: {server: "https://kubernetes.default.svc", namespace: sessionsandbox-system}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: agents
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/sessionsandbox.git
    targetRevision: main
    path: examples/gitops/apps
  destination: {server: "https://kubernetes.default.svc"}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    retry: {limit: 10} # until the CRDs are there
    # Server-side apply leaves alone the attachments that an app adds.
    syncOptions: [ServerSideApply=true, SkipDryRunOnMissingResource=true]
