# A whole configuration for a Prometheus on the same PC. To use one that you have, copy the job and the rules.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - slabwatch.rules.yml

scrape_configs:
  - job_name: slabwatch
    # One entry for each site. The label is given here, so that a dead PC's alert has it too.
    static_configs:
      - targets: ["127.0.0.1:9470"]
        labels: {site: north-viaduct}
    # For a site that listens beyond loopback:
    # authorization: {credentials_file: /etc/prometheus/slabwatch.secret}
    # scheme: https
