apiVersion: 1
providers:
  - name: marginstream
    type: file
    options:
      path: /etc/grafana/dashboards
