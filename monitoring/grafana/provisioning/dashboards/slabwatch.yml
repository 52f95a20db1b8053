apiVersion: 1
providers:
  - name: Slabwatch
    type: file
    options:
      path: /usr/local/share/slabwatch/monitoring/grafana/dashboards
