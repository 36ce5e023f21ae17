# Run with: promtool test rules alerts_test.yaml
# In each case instance a comes to fire, and instance b never does.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="sluice",instance="a"}', values: 1 0x10}
      - {series: 'up{job="sluice",instance="b"}', values: 1 0 1x10}
    alert_rule_test:
      - {alertname: SluiceDown, eval_time: 2m}
      - alertname: SluiceDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: a}
            exp_annotations:
              summary: Sluice at a does not answer.
              runbook: docs/runbook.md#sluicedown
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="sluice",instance="a"}', values: 0+60x10}
      - {series: 'process_start_time_seconds{job="sluice",instance="b"}', values: 0 60x10}
    alert_rule_test:
      - {alertname: SluiceRestarting, eval_time: 2m}
      - alertname: SluiceRestarting
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: a}
            exp_annotations:
              summary: Sluice at a keeps restarting.
              runbook: docs/runbook.md#sluicerestarting
  - interval: 1m
    input_series:
      - {series: 'sluice_state{job="sluice",instance="a",state="stopped"}', values: 0 0 1x10}
      - {series: 'sluice_state{job="sluice",instance="b",state="standby"}', values: 1x10}
    alert_rule_test:
      - {alertname: SluiceStopped, eval_time: 1m}
      - alertname: SluiceStopped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: a, state: stopped}
            exp_annotations:
              summary: A stream at a has stopped and needs an operator.
              runbook: docs/runbook.md#sluicestopped
  - interval: 1m
    input_series:
      - {series: 'sluice_state{job="sluice",instance="a",state="stalled"}', values: 0 1x10}
      - {series: 'sluice_state{job="sluice",instance="b",state="stalled"}', values: 0 1 0x10}
      - {series: 'sluice_state{job="sluice",instance="b",state="standby"}', values: 1x10}
    alert_rule_test:
      - {alertname: SluiceStalled, eval_time: 2m}
      - alertname: SluiceStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: a, state: stalled}
            exp_annotations:
              summary: A stream at a makes no progress.
              runbook: docs/runbook.md#sluicestalled
  - interval: 1m
    input_series:
      - {series: 'sluice_leader{job="sluice",instance="a"}', values: 1 1 1 0x10}
      - {series: 'sluice_leader{job="sluice",instance="b"}', values: 0x13}
      - {series: 'sluice_state{job="sluice",instance="b",state="standby"}', values: 1x13}
    alert_rule_test:
      - {alertname: SluiceNoLeader, eval_time: 2m}
      - alertname: SluiceNoLeader
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice}
            exp_annotations:
              summary: No process of sluice reads the source.
              runbook: docs/runbook.md#sluicenoleader
  - interval: 1m
    input_series:
      - {series: 'sluice_purge_in_seconds{job="sluice",instance="a"}', values: 86400 86400 3600x10}
      - {series: 'sluice_lag_seconds{job="sluice",instance="a"}', values: 900x12}
      - {series: 'sluice_purge_in_seconds{job="sluice",instance="b"}', values: 3600x12}
      - {series: 'sluice_lag_seconds{job="sluice",instance="b"}', values: 0x12}
    alert_rule_test:
      - {alertname: SluicePurgeNear, eval_time: 1m}
      - alertname: SluicePurgeNear
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: a}
            exp_annotations:
              summary: The source may purge the position of a in 1h 0m 0s.
              runbook: docs/runbook.md#sluicepurgenear
  - interval: 1m
    input_series:
      - {series: 'sluice_lag_seconds{job="sluice",instance="a"}', values: 600x20}
      - {series: 'sluice_lag_seconds{job="sluice",instance="b"}', values: 600x5 1x15}
    alert_rule_test:
      - {alertname: SluiceLagHigh, eval_time: 9m}
      - alertname: SluiceLagHigh
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: sluice, instance: a}
            exp_annotations:
              summary: A stream at a is 10m 0s behind.
              runbook: docs/runbook.md#sluicelaghigh
  - interval: 1m
    input_series:
      - {series: 'sluice_checkpoint_age_seconds{job="sluice",instance="a"}', values: 0+60x20}
      - {series: 'sluice_ready{job="sluice",instance="a"}', values: 1x20}
      - {series: 'sluice_checkpoint_age_seconds{job="sluice",instance="b"}', values: 0+60x20}
      - {series: 'sluice_ready{job="sluice",instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: SluiceCheckpointStale, eval_time: 7m}
      - alertname: SluiceCheckpointStale
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: sluice, instance: a}
            exp_annotations:
              summary: A stream at a delivers but does not store its position.
              runbook: docs/runbook.md#sluicecheckpointstale
  - interval: 1m
    input_series:
      - {series: 'sluice_rejects_total{job="sluice",instance="a"}', values: 0 0 0 1x10}
      - {series: 'sluice_rejects_total{job="sluice",instance="b"}', values: 5x13}
    alert_rule_test:
      - {alertname: SluiceRejects, eval_time: 2m}
      - alertname: SluiceRejects
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: sluice, instance: a}
            exp_annotations:
              summary: A stream at a has set messages aside.
              runbook: docs/runbook.md#sluicerejects
