apiVersion: 1
providers:
  - name: flatserve
    type: file
    options:
      path: /etc/grafana/dashboards
