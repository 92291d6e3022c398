global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: marginstream
    # In Compose, the service name resolves to one address per worker.
    dns_sd_configs:
      - names: [marginstream]
        type: A
        port: 9464
        refresh_interval: 5s
