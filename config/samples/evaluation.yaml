# From a commit to results in a bucket: a repository and a data set go in, one command runs, its files come out.
# Put in your own repository and bucket, and create the Secret first:
#
#   kubectl create secret generic storage --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
#   kubectl label secret storage sessionsandbox.dev/allow-use=true
#   kubectl apply -f evaluation.yaml
#   kubectl wait --for=condition=Ready --timeout=1h sandboxrun/evaluation
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: evaluation
spec:
  inputs:
  - name: cases
    path: cases
    s3:
      endpoint: https://s3.example.com
      bucket: evaluations
      prefix: cases/
      secretRef: {name: storage}
  workspaceFiles:
  - name: repo
    path: repo
    git:
      url: https://git.example.com/agent.git
      ref: main
  setup:
  - name: dependencies
    workDir: /workspace/repo
    command: [sh, install.sh]
---
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxRun
metadata:
  name: evaluation
spec:
  sessionName: evaluation
  workDir: /workspace/repo
  script: sh evaluate.sh "$SANDBOX_INPUT_DIR/cases" "$SANDBOX_OUTPUT_DIR"
  timeout: 30m
  outputs:
    s3:
      endpoint: https://s3.example.com
      bucket: evaluations
      prefix: results
      secretRef: {name: storage}
