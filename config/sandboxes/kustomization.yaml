resources:
- sandboxes.yaml
