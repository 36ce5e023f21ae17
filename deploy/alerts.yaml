# Prometheus alert rules. Scrape each pipeline, with its standbys, as one job
# whose name starts with "sluice".
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job=~"sluice.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Sluice at {{ $labels.instance }} does not answer.
          runbook: docs/runbook.md#sluicedown
      - alert: SluiceRestarting
        expr: changes(process_start_time_seconds{job=~"sluice.*"}[15m]) > 2
        labels: {severity: critical}
        annotations:
          summary: Sluice at {{ $labels.instance }} keeps restarting.
          runbook: docs/runbook.md#sluicerestarting
      - alert: SluiceStopped
        expr: sluice_state{state="stopped"} == 1
        labels: {severity: critical}
        annotations:
          summary: A stream at {{ $labels.instance }} has stopped and needs an operator.
          runbook: docs/runbook.md#sluicestopped
      - alert: SluiceStalled
        expr: sluice_state{state=~"stalled|starting"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A stream at {{ $labels.instance }} makes no progress.
          runbook: docs/runbook.md#sluicestalled
      - alert: SluiceNoLeader
        expr: max without (instance, pod) (sluice_leader) == 0 and max without (instance, pod, state) (sluice_state{state="standby"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No process of {{ $labels.job }} reads the source.
          runbook: docs/runbook.md#sluicenoleader
      - alert: SluicePurgeNear
        expr: sluice_purge_in_seconds < 6 * 3600 and sluice_lag_seconds > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The source may purge the position of {{ $labels.instance }} in {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#sluicepurgenear
      - alert: SluiceLagHigh
        expr: sluice_lag_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A stream at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind.
          runbook: docs/runbook.md#sluicelaghigh
      - alert: SluiceCheckpointStale
        expr: sluice_checkpoint_age_seconds > 120 and sluice_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A stream at {{ $labels.instance }} delivers but does not store its position.
          runbook: docs/runbook.md#sluicecheckpointstale
      - alert: SluiceRejects
        expr: increase(sluice_rejects_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A stream at {{ $labels.instance }} has set messages aside.
          runbook: docs/runbook.md#sluicerejects
