apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: chat
spec:
  inputs:
  - name: notes
    path: docs/notes.md
    text: |
      Ship on Friday.
  workspaceFiles:
  - name: report
    path: report.sh
    executable: true
    text: |
      #!/bin/sh
      echo "The notes say: $(cat "$SANDBOX_INPUT_DIR/docs/notes.md")"
