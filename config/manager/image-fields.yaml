# Lets an overlay's `images` change AGENT_IMAGE along with the operator's own image.
images:
- kind: Deployment
  path: spec/template/spec/containers[]/env[]/value
