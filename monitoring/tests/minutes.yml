# promtool test rules monitoring/tests/*.yml
rule_files: [../slabwatch.rules.yml]
evaluation_interval: 1m

tests:
  - name: SlabwatchDown
    interval: 1m
    input_series:
      - series: up{job="slabwatch", site="north"}
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: SlabwatchDown, eval_time: 11m, exp_alerts: []}
      - alertname: SlabwatchDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: The PC or its daemon does not answer, so the track may not be monitored.

  - name: SlabwatchNotScraped
    interval: 1m
    input_series:
      - series: up{job="slabwatch", site="north"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: SlabwatchNotScraped, eval_time: 9m, exp_alerts: []}
      - alertname: SlabwatchNotScraped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: slabwatch, severity: critical}
            exp_annotations:
              summary: Prometheus is not watching any Slabwatch site.

  - name: SlabwatchNotReady
    interval: 1m
    input_series:
      - series: slabwatch_ready{job="slabwatch", site="north"}
        values: 0x5 1x10 0x30
    alert_rule_test:
      - {alertname: SlabwatchNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: SlabwatchNotReady
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: The daemon has not finished starting, so nothing is monitored.

  - name: SlabwatchRestarting
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="slabwatch", site="north"}
        values: 0x9 600 stale 720 780x10 1440
    alert_rule_test:
      - {alertname: SlabwatchRestarting, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchRestarting
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: The daemon keeps restarting, so trains are being missed.

  - name: SlabwatchStageStuck
    interval: 1m
    input_series:
      - series: slabwatch_stage_stuck{job="slabwatch", site="north"}
        values: 0x9 1 stale
    alert_rule_test:
      - {alertname: SlabwatchStageStuck, eval_time: 9m, exp_alerts: []}
      - alertname: SlabwatchStageStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: A stage of the daemon has hung.

  - name: SlabwatchStreamSilent
    interval: 1m
    input_series:
      - series: slabwatch_rows_received_total{job="slabwatch", site="north"}
        values: 0+120000x10 1200000x10
      - series: slabwatch_ready{job="slabwatch", site="north"}
        values: 1x30
    alert_rule_test:
      - {alertname: SlabwatchStreamSilent, eval_time: 10m, exp_alerts: []}
      - alertname: SlabwatchStreamSilent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: No rows come from the interrogator, so nothing is monitored.

  - name: SlabwatchRowsLost
    interval: 1m
    input_series:
      - series: slabwatch_rows_received_total{job="slabwatch", site="north"}
        values: 0+120000x90
      - series: slabwatch_rows_lost_total{job="slabwatch", site="north"}
        values: 0+100x40 4000+6000x50
    alert_rule_test:
      - {alertname: SlabwatchRowsLost, eval_time: 40m, exp_alerts: []}
      - alertname: SlabwatchRowsLost
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: Over 1% of the interrogator's rows are not reaching the daemon.

  - name: SlabwatchFallingBehind
    interval: 1m
    input_series:
      - series: slabwatch_frames_dropped_total{job="slabwatch", site="north"}
        values: 5x20 6+100x5
    alert_rule_test:
      - {alertname: SlabwatchFallingBehind, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchFallingBehind
        eval_time: 24m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: The daemon cannot keep up, and is dropping data.

  - name: SlabwatchCoverageLost
    interval: 1m
    input_series:
      - series: slabwatch_coverage_meters{job="slabwatch", site="north", state="monitored"}
        values: 1500x10 1400x50 900x50
    alert_rule_test:
      - {alertname: SlabwatchCoverageLost, eval_time: 60m, exp_alerts: []}
      - alertname: SlabwatchCoverageLost
        eval_time: 100m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, state: monitored, severity: warning}
            exp_annotations:
              summary: The length of monitored track is over 10% below this week's best.

  - name: SlabwatchSystemCase
    interval: 1m
    input_series:
      - series: slabwatch_open_cases{job="slabwatch", site="north", origin="system"}
        values: 0x5 1x3 0x10 1x20
    alert_rule_test:
      - {alertname: SlabwatchSystemCase, eval_time: 19m, exp_alerts: []}
      - alertname: SlabwatchSystemCase
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, origin: system, severity: warning}
            exp_annotations:
              summary: A system case is open, such as a cut fibre or a splice.

  - name: SlabwatchOutboxStuck
    interval: 1m
    input_series:
      - series: slabwatch_outbox_backlog{job="slabwatch", site="north"}
        values: 1x20 2+1x20
      - series: slabwatch_events_sent_total{job="slabwatch", site="north"}
        values: 0+1x20 20x20
    alert_rule_test:
      - {alertname: SlabwatchOutboxStuck, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchOutboxStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: Events are waiting to be sent, and Redis is not taking them.

  - name: SlabwatchDiskLow
    interval: 1m
    input_series:
      - series: slabwatch_disk_free_bytes{job="slabwatch", site="north"}
        values: 9000000000x20 1000000000x20
    alert_rule_test:
      - {alertname: SlabwatchDiskLow, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchDiskLow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: Under 2 GB is left on the store's disk.

  - name: SlabwatchStoreUnwritable
    interval: 1m
    input_series:
      - series: slabwatch_store_unwritable{job="slabwatch", site="north"}
        values: 0x20 1x20
    alert_rule_test:
      - {alertname: SlabwatchStoreUnwritable, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchStoreUnwritable
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: critical}
            exp_annotations:
              summary: The store cannot be written, so no case can be raised.

  - name: SlabwatchTableRefused
    interval: 1m
    input_series:
      - series: slabwatch_tables_refused{job="slabwatch", site="north"}
        values: 0x20 1x20
    alert_rule_test:
      - {alertname: SlabwatchTableRefused, eval_time: 20m, exp_alerts: []}
      - alertname: SlabwatchTableRefused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: An edited ledger or tie table cannot be read, so the last good version is in use.

  - name: SlabwatchNotifierDown
    interval: 1m
    input_series:
      - series: slabwatch_notifiers_down{job="slabwatch", site="north"}
        values: 0 1x2 0x5 1x20
      - series: slabwatch_notifiers_down{job="slabwatch", site="south"}
        values: 0 1x2 0x5 1x20
    alert_rule_test:
      - {alertname: SlabwatchNotifierDown, eval_time: 14m, exp_alerts: []}
      - alertname: SlabwatchNotifierDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: slabwatch, severity: critical}
            exp_annotations:
              summary: A notifier has stopped or cannot reach a recipient, so people are not being told of alerts.
