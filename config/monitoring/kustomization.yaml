# For a cluster with the Prometheus Operator. See docs/monitoring.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sessionsandbox-system
resources:
- scraper.yaml
- servicemonitor.yaml
- rules.yaml
configMapGenerator:
- name: sessionsandbox-dashboard
  files: [sessionsandbox.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
