# promtool test rules monitoring/tests/*.yml
rule_files: [../slabwatch.rules.yml]
evaluation_interval: 1h

tests:
  - name: SlabwatchMostlyUnmonitored
    interval: 1h
    input_series:
      - series: slabwatch_coverage_meters{job="slabwatch", site="north", state="monitored"}
        values: 600x50
      - series: slabwatch_coverage_meters{job="slabwatch", site="north", state="not_monitored"}
        values: 900x50
    alert_rule_test:
      - {alertname: SlabwatchMostlyUnmonitored, eval_time: 47h, exp_alerts: []}
      - alertname: SlabwatchMostlyUnmonitored
        eval_time: 49h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: No more than half of the line has been monitored for two days.

  - name: SlabwatchNoTrains
    interval: 1h
    input_series:
      - series: slabwatch_passages_total{job="slabwatch", site="north"}
        values: 0+3x10 30x7 33+3x10 63x20
    alert_rule_test:
      - {alertname: SlabwatchNoTrains, eval_time: 18h, exp_alerts: []}
      - alertname: SlabwatchNoTrains
        eval_time: 45h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: No train has been followed for 12 hours.

  - name: SlabwatchTrainingStale
    interval: 1h
    input_series:
      - series: slabwatch_training_last_success_timestamp_seconds{job="slabwatch", site="north"}
        values: 60x60
    alert_rule_test:
      - {alertname: SlabwatchTrainingStale, eval_time: 53h, exp_alerts: []}
      - alertname: SlabwatchTrainingStale
        eval_time: 56h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: The nightly training has not succeeded for two nights.

  - name: SlabwatchTrainingNeverRan
    interval: 1h
    input_series:
      - series: slabwatch_training_last_success_timestamp_seconds{job="slabwatch", site="north"}
        values: 0x40
    alert_rule_test:
      - {alertname: SlabwatchTrainingNeverRan, eval_time: 29h, exp_alerts: []}
      - alertname: SlabwatchTrainingNeverRan
        eval_time: 31h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: The nightly training has never succeeded.

  - name: SlabwatchGeometryStale
    interval: 1h
    input_series:
      - series: slabwatch_geometry_last_success_timestamp_seconds{job="slabwatch", site="north"}
        values: 60x10
    alert_rule_test:
      - {alertname: SlabwatchGeometryStale, eval_time: 6h, exp_alerts: []}
      - alertname: SlabwatchGeometryStale
        eval_time: 8h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: The inspection inbox has not been processed for 7 hours.

  - name: SlabwatchDrift
    interval: 1h
    input_series:
      - series: slabwatch_drift_decibels{job="slabwatch", site="north"}
        values: 1x25 4x30
    alert_rule_test:
      - {alertname: SlabwatchDrift, eval_time: 25h, exp_alerts: []}
      - alertname: SlabwatchDrift
        eval_time: 52h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: Most of the line has been over 3 dB from its normal level for a day.

  - name: SlabwatchStoreOverLimit
    interval: 1h
    input_series:
      - series: slabwatch_store_bytes{job="slabwatch", site="north"}
        values: 101x4 120x5
      - series: slabwatch_store_limit_bytes{job="slabwatch", site="north"}
        values: 100x10
    alert_rule_test:
      - {alertname: SlabwatchStoreOverLimit, eval_time: 4h, exp_alerts: []}
      - alertname: SlabwatchStoreOverLimit
        eval_time: 9h
        exp_alerts:
          - exp_labels: {job: slabwatch, site: north, severity: warning}
            exp_annotations:
              summary: The store is over its size limit, and none of its remaining scans may be pruned.
