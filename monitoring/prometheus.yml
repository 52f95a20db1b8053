# This is a complete configuration. Run it on another computer than the daemons, and put in their addresses.
# To use an existing Prometheus instead, copy the job, the rules and `alerting` into its configuration.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - slabwatch.rules.yml

# Prometheus only raises alerts. Alertmanager, set up by alertmanager.yml, is what tells a person.
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: slabwatch
    # Add one entry for each site. The site label is set here, and not by the daemon,
    # so that the alert for a PC that does not answer still names its site.
    static_configs:
      - targets: ["127.0.0.1:9470"]
        labels: {site: north-viaduct}
    # Add these if the site's page has a secret and a certificate:
    # authorization: {credentials_file: /etc/prometheus/slabwatch.secret}
    # scheme: https
