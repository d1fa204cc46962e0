namespace: sessionsandbox-system
resources:
- deployment.yaml
- disruption-budget.yaml
- metrics-service.yaml
configMapGenerator:
- name: sessionsandbox-defaults
  files: [defaults.yaml]
configurations:
- image-fields.yaml
