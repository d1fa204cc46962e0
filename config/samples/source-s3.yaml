# One object, and all objects under a prefix.
apiVersion: v1
kind: Secret
metadata:
  name: source-s3
  labels:
    sessionsandbox.dev/allow-use: "true"
stringData:
  AWS_ACCESS_KEY_ID: replace-me
  AWS_SECRET_ACCESS_KEY: replace-me
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-s3
spec:
  inputs:
  - name: index.bin
    s3: {endpoint: s3.example.com, bucket: evals, key: index/v3.bin, secretRef: {name: source-s3}}
    transfer: Pull
  - name: cases
    s3: {endpoint: s3.example.com, bucket: evals, prefix: cases/, secretRef: {name: source-s3}}
