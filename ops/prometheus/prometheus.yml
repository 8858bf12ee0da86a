global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: skillhost
    authorization:
      credentials_file: /run/skillhost/key
    static_configs:
      - targets: ['skillhost:8080']
    # The replicas of the cluster profile. Without that profile, the name does not resolve.
    dns_sd_configs:
      - { names: [replica], type: A, port: 8080 }
