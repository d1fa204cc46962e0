resources:
- ../../../../examples/gitops/apps
patches:
- target: {kind: SandboxClass}
  patch: '[{"op": "replace", "path": "/spec/template", "value": "sessionsandbox-template:plain"}]'
