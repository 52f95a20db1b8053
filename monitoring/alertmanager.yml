# Alertmanager tells people of Prometheus's alerts. Put in your own mail server and addresses, and then send a
# trial alert as docs/monitoring.md shows. Until you have, a dead daemon tells nobody.
global:
  smtp_smarthost: 127.0.0.1:25
  smtp_from: slabwatch@localhost
  # For a mail server on another computer, remove the next line so that TLS is required, and add the login.
  smtp_require_tls: false
  # smtp_auth_username: slabwatch
  # smtp_auth_password_file: /etc/prometheus/smtp.password

route:
  receiver: maintainers
  # One message covers one alert of one site.
  group_by: [site, alertname]
  group_wait: 10s
  repeat_interval: 24h
  routes:
    - matchers: [severity = critical]
      receiver: on-duty
      repeat_interval: 1h

receivers:
  - name: on-duty
    email_configs:
      - to: root@localhost
        send_resolved: true
  - name: maintainers
    email_configs:
      - to: root@localhost
        send_resolved: true
