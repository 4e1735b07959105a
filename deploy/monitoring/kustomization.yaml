# Scraping, alerts and a dashboard, once for each cluster. Needs the Prometheus Operator. See docs/metrics.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - alerts.yaml
  - podmonitor.yaml
configMapGenerator:
  - name: outrigger-dashboard
    files: [outrigger.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
