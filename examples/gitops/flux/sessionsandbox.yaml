apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: sessionsandbox
  namespace: flux-system
spec:
  interval: 10m
  url: https://git.example.com/sessionsandbox.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: sessionsandbox
  namespace: flux-system
spec:
  interval: 10m
  releaseName: sessionsandbox
  targetNamespace: sessionsandbox-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/sessionsandbox
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: sessionsandbox}
  values:
    image: {repository: registry.example.com/sessionsandbox}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: agents
  namespace: flux-system
spec:
  interval: 10m
  retryInterval: 30s # until the CRDs are there
  sourceRef: {kind: GitRepository, name: sessionsandbox}
  path: examples/gitops/apps
  prune: true
  wait: true # Flux reads Ready, Reconciling and Stalled as they are
