apiVersion: 1
providers:
  - name: sqlweir
    options:
      path: /etc/grafana/dashboards
