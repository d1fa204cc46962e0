apiVersion: v1
kind: Service
metadata:
  name: sessionsandbox-metrics
  namespace: sessionsandbox-system
  labels:
    app.kubernetes.io/name: sessionsandbox
spec:
  selector:
    app.kubernetes.io/name: sessionsandbox
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
