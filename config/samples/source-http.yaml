# Downloads: an archive, a file behind a header, and a signed URL that the sandbox fetches itself.
apiVersion: v1
kind: Secret
metadata:
  name: source-http-headers
  labels:
    sessionsandbox.dev/allow-use: "true"
stringData:
  Authorization: Bearer replace-me
---
apiVersion: v1
kind: Secret
metadata:
  name: source-http-url
  labels:
    sessionsandbox.dev/allow-use: "true"
stringData:
  url: https://files.example.com/index.bin?signature=replace-me
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-http
spec:
  inputs:
  - name: corpus
    http: {url: "https://files.example.com/corpus-1.0.tar.gz"}
    extract: true
    stripComponents: 1
  - name: prices.csv
    http:
      url: https://api.example.com/prices.csv
      headersSecretRef: {name: source-http-headers}
    optional: true
  - name: index.bin
    http:
      urlSecretRef: {name: source-http-url, key: url}
    transfer: Pull
