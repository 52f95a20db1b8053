# Each alert has an entry in the runbook, docs/runbook.md.
groups:
  - name: slabwatch
    rules:
      - alert: SlabwatchDown
        expr: up{job="slabwatch"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The PC or its daemon does not answer, so the track may not be monitored.

      - alert: SlabwatchNotScraped
        expr: absent(up{job="slabwatch"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus is not watching any Slabwatch site.

      - alert: SlabwatchNotReady
        expr: slabwatch_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The daemon has not finished starting, so nothing is monitored.

      - alert: SlabwatchRestarting
        expr: changes(process_start_time_seconds{job="slabwatch"}[2h]) > 3
        labels: {severity: critical}
        annotations:
          summary: The daemon keeps restarting, so trains are being missed.

      - alert: SlabwatchStageStuck
        expr: slabwatch_stage_stuck == 1  # no `for`, because systemd would restart the daemon before it fired
        labels: {severity: critical}
        annotations:
          summary: A stage of the daemon has hung.

      - alert: SlabwatchStreamSilent
        expr: rate(slabwatch_rows_received_total[2m]) == 0 and slabwatch_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No rows come from the interrogator, so nothing is monitored.

      - alert: SlabwatchRowsLost
        expr: |-
          rate(slabwatch_rows_lost_total[10m])
            > 0.01 * (rate(slabwatch_rows_lost_total[10m]) + rate(slabwatch_rows_received_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the interrogator's rows are not reaching the daemon.

      - alert: SlabwatchFallingBehind
        expr: increase(slabwatch_frames_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The daemon cannot keep up, and is dropping data.

      - alert: SlabwatchCoverageLost
        expr: |-
          slabwatch_coverage_meters{state="monitored"}
            < 0.9 * max_over_time(slabwatch_coverage_meters{state="monitored"}[7d])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The length of monitored track is over 10% below this week's best.

      - alert: SlabwatchMostlyUnmonitored
        expr: |-
          sum without (state) (slabwatch_coverage_meters{state="monitored"})
            <= 0.5 * sum without (state) (slabwatch_coverage_meters)
        for: 2d
        labels: {severity: warning}
        annotations:
          summary: No more than half of the line has been monitored for two days.

      - alert: SlabwatchNoTrains
        expr: increase(slabwatch_passages_total[2h]) == 0
        for: 10h
        labels: {severity: warning}
        annotations:
          summary: No train has been followed for 12 hours.

      - alert: SlabwatchSystemCase
        expr: slabwatch_open_cases{origin="system"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A system case is open, such as a cut fibre or a splice.

      - alert: SlabwatchOutboxStuck
        expr: slabwatch_outbox_backlog > 0 and rate(slabwatch_events_sent_total[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events are waiting to be sent, and Redis is not taking them.

      - alert: SlabwatchNotifierDown
        expr: max by (job) (slabwatch_notifiers_down) > 0  # each site on a Redis reports the same notifiers
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A notifier has stopped or cannot reach a recipient, so people are not being told of alerts.

      - alert: SlabwatchTrainingStale
        expr: time() - (slabwatch_training_last_success_timestamp_seconds > 0) > 54 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The nightly training has not succeeded for two nights.

      - alert: SlabwatchTrainingNeverRan
        expr: slabwatch_training_last_success_timestamp_seconds == 0
        for: 30h
        labels: {severity: warning}
        annotations:
          summary: The nightly training has never succeeded.

      - alert: SlabwatchGeometryStale
        expr: time() - slabwatch_geometry_last_success_timestamp_seconds > 6 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The inspection inbox has not been processed for 7 hours.

      - alert: SlabwatchDrift
        expr: slabwatch_drift_decibels > 3
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: Most of the line has been over 3 dB from its normal level for a day.

      - alert: SlabwatchDiskLow
        expr: slabwatch_disk_free_bytes < 2e9
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Under 2 GB is left on the store's disk.

      - alert: SlabwatchStoreUnwritable
        expr: slabwatch_store_unwritable == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store cannot be written, so no case can be raised.

      - alert: SlabwatchTableRefused
        expr: slabwatch_tables_refused > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An edited ledger or tie table cannot be read, so the last good version is in use.

      - alert: SlabwatchStoreOverLimit
        expr: slabwatch_store_bytes > 1.1 * slabwatch_store_limit_bytes
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The store is over its size limit, and none of its remaining scans may be pruned.
