apiVersion: 1
providers:
  - name: skillhost
    type: file
    options:
      path: /etc/grafana/dashboards
