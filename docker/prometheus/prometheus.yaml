global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: flatserve
    # Docker's DNS has an address for each running replica. The dot keeps search domains out.
    dns_sd_configs:
      - names: [server.]
        type: A
        port: 8000
        refresh_interval: 5s
