apiVersion: v1
kind: Namespace
metadata:
  name: agents
---
# The session comes before what it needs, and waits for it.
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: analyst
  namespace: agents
spec:
  className: analysts
  inputs:
  - name: brief
    path: brief.md
    configMap: {name: brief, key: brief.md}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: brief
  namespace: agents
data:
  brief.md: |
    Summarise the week's sales.
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxClass
metadata:
  name: analysts
spec:
  providerRef: {name: default}
  template: python:3.13-slim
  warmPool: {size: 2}
