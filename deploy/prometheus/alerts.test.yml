# Run with: promtool test rules alerts.test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1s

tests:
  - name: a restart of 6 s fires nothing, and nor does another job's target
    interval: 2s
    input_series:
      - {series: 'up{job="logwheel", instance="a"}', values: 1 0 1 1 1x10}
      - {series: 'up{job="postgres", instance="p"}', values: 0x14}
      - {series: 'logwheel_ready{job="logwheel", instance="a"}', values: 0 stale 0 1 1x10}
      - {series: 'logwheel_quorum_has_leader{job="logwheel", instance="a"}', values: 1 stale 0 1 1x10}
      - {series: 'logwheel_under_replicated_partitions{job="logwheel", instance="b", core="0"}', values: 5 5 5 0 0x10}
      - {series: 'logwheel_refused_batches_total{job="logwheel", instance="a", error="NOT_LEADER_OR_FOLLOWER"}', values: 0+9x14}
      - {series: 'logwheel_refused_batches_total{job="logwheel", instance="a", error="KAFKA_STORAGE_ERROR"}', values: 4 stale 0x12}
      - {series: 'logwheel_damaged_logs_total{job="logwheel", instance="a", core="0"}', values: 1 stale 0x12}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1m])
        eval_time: 28s
        exp_samples: []

  - name: a node that goes from not answering to not ready has been down all along
    interval: 2s
    input_series:
      - {series: 'up{job="logwheel-eu", instance="a"}', values: 1 0 0 1x5}
      - {series: 'logwheel_ready{job="logwheel-eu", instance="a"}', values: 1 stale _ 0x5}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10s
        exp_samples:
          - {labels: '{alertname="LogwheelNodeDown", instance="a"}', value: 1}

  - name: an offline partition stays one alert when the quorum's leader changes
    interval: 2s
    input_series:
      - {series: 'logwheel_offline_partitions{job="logwheel", instance="a"}', values: 0 3 0}
      - {series: 'logwheel_offline_partitions{job="logwheel", instance="b"}', values: 0 0 3}
    alert_rule_test:
      - {eval_time: 1s, alertname: LogwheelOfflinePartitions, exp_alerts: []}
      - &offline
        eval_time: 2s
        alertname: LogwheelOfflinePartitions
        exp_alerts:
          - exp_labels: {job: logwheel, severity: critical}
            exp_annotations:
              summary: 3 partition(s) have no leader
              description: They can be neither read nor written. logwheel topics --describe --unavailable-partitions lists them.
      - {<<: *offline, eval_time: 4s}

  - name: each other fault fires its own alert, and damage that was repaired at once is still reported
    interval: 2s
    input_series:
      - {series: 'logwheel_quorum_has_leader{job="logwheel", instance="a"}', values: 1 0x5}
      - {series: 'logwheel_under_min_isr_partitions{job="logwheel", instance="b"}', values: 0 1x5}
      - {series: 'logwheel_under_replicated_partitions{job="logwheel", instance="c", core="0"}', values: 0 1x5}
      - {series: 'logwheel_under_replicated_partitions{job="logwheel", instance="c", core="1"}', values: 0 1x5}
      - {series: 'logwheel_refused_batches_total{job="logwheel", instance="d", error="KAFKA_STORAGE_ERROR"}', values: 0 1x5}
      - {series: 'logwheel_offline_log_directories{job="logwheel", instance="e"}', values: 0 1x5}
      - {series: 'logwheel_damaged_logs_total{job="logwheel", instance="f", core="0"}', values: 0 1x5}
      - {series: 'logwheel_damaged_partitions{job="logwheel", instance="g", core="0"}', values: 1x6}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10s
        exp_samples:
          - {labels: '{alertname="LogwheelQuorumHasNoLeader", instance="a"}', value: 1}
          - {labels: '{alertname="LogwheelUnderMinIsr"}', value: 1}
          - {labels: '{alertname="LogwheelUnderReplicated", instance="c"}', value: 1}
          - {labels: '{alertname="LogwheelWritesFail", instance="d"}', value: 1}
          - {labels: '{alertname="LogwheelOfflineLogDirectory", instance="e"}', value: 1}
          - {labels: '{alertname="LogwheelDamagedLog", instance="f"}', value: 1}
          - {labels: '{alertname="LogwheelDamagedLog", instance="g"}', value: 1}
