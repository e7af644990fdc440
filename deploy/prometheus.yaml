global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: waypost
    authorization: {credentials_file: /etc/prometheus/token}
    # This DNS name resolves to every replica.
    dns_sd_configs: [{names: [replicas], type: A, port: 4100, refresh_interval: 10s}]
