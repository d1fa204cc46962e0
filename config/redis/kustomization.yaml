namespace: sessionsandbox-system
resources:
- redis.yaml
