# Files written in the manifest itself.
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-inline
spec:
  inputs:
  - name: task
    path: docs/task.md
    text: |
      Summarise the attached report.
  - name: hello
    path: bin/hello
    base64: IyEvYmluL3NoCmVjaG8gaGVsbG8K
    executable: true
