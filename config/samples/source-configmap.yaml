# A ConfigMap as a directory, and one of its keys as a writable file. Both follow its changes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: source-prompts
data:
  system.md: You are a careful analyst.
  plan.md: "1. Read the inputs."
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-configmap
spec:
  inputs:
  - name: prompts
    configMap: {name: source-prompts}
  workspaceFiles:
  - name: plan.md
    configMap: {name: source-prompts, key: plan.md}
