# The key is in the operator's namespace:
#   kubectl -n sessionsandbox-system create secret generic e2b --from-literal=apiKey=...
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxProvider
metadata:
  name: e2b
spec:
  e2b:
    apiKeySecretRef: {name: e2b}
  limits: {maxSandboxes: 20}
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxClass
metadata:
  name: e2b
spec:
  providerRef: {name: e2b}
  template: base
  idle: {timeout: 15m, action: Pause}
  maxAge: 168h
