# These rules take each cluster for one job, whose name starts with "logwheel". With the intervals of prometheus.yml, an
# outage fires its alert within 15 s. The waits of 8 s let a node restart: lengthen them if yours take longer to catch up.
groups:
  - name: logwheel
    interval: 1s
    rules:
      - alert: LogwheelNodeDown
        expr: up{job=~"logwheel.*"} == 0 or logwheel_ready == 0
        for: 8s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not serve"
          description: It is down, hangs, or takes long to start. Its log says which.

      - alert: LogwheelQuorumHasNoLeader
        expr: logwheel_quorum_has_leader == 0
        for: 8s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} reaches no leader of the quorum"
          description: If all nodes report this, most voters are down, and no partition can fail over. Otherwise this node is cut off.

      - alert: LogwheelOfflinePartitions
        expr: sum by (job) (logwheel_offline_partitions) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} partition(s) have no leader"
          description: They can be neither read nor written. logwheel topics --describe --unavailable-partitions lists them.

      - alert: LogwheelUnderMinIsr
        expr: sum by (job) (logwheel_under_min_isr_partitions) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} partition(s) refuse acks=all"
          description: Too few of their replicas are in sync. logwheel topics --describe --under-min-isr-partitions lists them.

      - alert: LogwheelUnderReplicated
        expr: sum by (job, instance) (logwheel_under_replicated_partitions) > 0
        for: 8s
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} partition(s) led by {{ $labels.instance }} lack a replica"
          description: A follower is down or behind. logwheel topics --describe --under-replicated-partitions lists them.

      - alert: LogwheelWritesFail
        expr: increase(logwheel_refused_batches_total{error="KAFKA_STORAGE_ERROR"}[1m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses writes for a fault of its disk"
          description: The disk is full or failing. The node's log names the file and the cause.

      - alert: LogwheelOfflineLogDirectory
        expr: logwheel_offline_log_directories > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has {{ $value }} failed log directories"
          description: Their replicas are offline. The node's log names the directory and the cause.

      - alert: LogwheelDamagedLog
        expr: >-
          sum by (job, instance) (logwheel_damaged_partitions) > 0
          or sum by (job, instance) (increase(logwheel_damaged_logs_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has found a damaged log"
          description: It is copied again if another replica is whole. Check the disk, and the node's log for the file.
