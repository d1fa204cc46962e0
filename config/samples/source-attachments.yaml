# A chat's uploads. The second lands at /workspace/input/m42/report (2).pdf.
apiVersion: sessionsandbox.dev/v1alpha1
kind: SessionSandbox
metadata:
  name: source-attachments
spec:
  attachments:
  - name: att-1
    messageID: m42
    fileName: report.pdf
    http: {url: "https://files.example.com/1?signature=replace-me"}
  - name: att-2
    messageID: m42
    fileName: report.pdf
    http: {url: "https://files.example.com/2?signature=replace-me"}
