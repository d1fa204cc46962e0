resources:
- agents.yaml
