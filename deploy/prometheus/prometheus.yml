# This scrapes the nodes of compose/three-nodes.yaml. List every node of a cluster, also those that only vote.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: logwheel
    scrape_interval: 2s
    scrape_timeout: 2s
    static_configs:
      - targets: [logwheel-1:9404, logwheel-2:9404, logwheel-3:9404]
