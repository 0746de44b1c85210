global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: sqlweir
    static_configs:
      - targets: ["sqlweir:6081"]
