# One command in the session of session.yaml. Wait for it with: kubectl wait --for=condition=Ready sandboxrun/list-inputs
apiVersion: sessionsandbox.dev/v1alpha1
kind: SandboxRun
metadata:
  name: list-inputs
spec:
  sessionName: chat
  command: [ls, -lR, /workspace/input]
  timeout: 1m
