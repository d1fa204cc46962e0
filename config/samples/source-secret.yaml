# A file from a Secret. Its digest stays out of status, and the file out of checkpoints.
apiVersion: v1
kind: Secret
metadata:
  name: source-licence
  labels:
    sessionsandbox.dev/allow-use: "true"
stringData:
  licence.key: replace-me
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-secret
spec:
  inputs:
  - name: licence.key
    secret: {name: source-licence, key: licence.key}
