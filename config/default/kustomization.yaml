# The whole install: the CRDs, the operator, a Redis, and a default class on Pods.
resources:
- namespace.yaml
- ../crd
- ../rbac
- ../manager
- ../redis
- ../sandboxes
