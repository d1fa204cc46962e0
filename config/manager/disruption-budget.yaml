apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sessionsandbox
  namespace: sessionsandbox-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sessionsandbox
