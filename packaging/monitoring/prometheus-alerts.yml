# Alert rules for slurm-ratio. Name this file under rule_files in prometheus.yml.
groups:
  - name: slurm-ratio
    rules:
      - alert: SratioServiceDown
        expr: up == 0 and on (job, instance) last_over_time(sratio_uptime_seconds[7d])
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The service at {{ $labels.instance }} does not answer
          description: Jobs continue and nodes keep their receipts, but no record is written. See `journalctl -u slurm-ratio`.
      - alert: SratioSlurmdbdDown
        expr: sratio_slurmdbd_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The service cannot reach slurmdbd
          description: Receipts are stored, and scoring waits.
      - alert: SratioSlurmctldDown
        expr: sratio_slurmctld_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The service cannot reach slurmctld
          description: Its list of nodes and partitions is no longer updated.
      - alert: SratioProblems
        expr: sratio_problems > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The service has {{ $value }} problem(s)
          description: "`sratio status` names each, with its cause."
      - alert: SratioRecordsLate
        expr: sratio_lag_seconds > 300
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Scoring is {{ $value | humanizeDuration }} behind
          description: Records reach sacct late. `sratio status` shows the backlog.
      - alert: SratioNodesNotReporting
        expr: sratio_nodes_not_reporting > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "{{ $value }} node(s) do not report their power"
          description: The sums of watts are too low. Such a node is down, runs an earlier release, or has another energy plugin.
      - alert: SratioNodeSilent
        expr: sratio_node_silent_seconds > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has sent no ledger totals for {{ $value | humanizeDuration }}"
          description: Jobs there get partial or estimated figures. See its slurmd's log.
      - alert: SratioSensorFault
        expr: sratio_sensor_faults > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The sensor {{ $labels.sensor }} fails on {{ $labels.node }}
          description: Energy there may be inferred, not metered. `sratio status` says what is wrong.
      # A node has this series only once it has dropped something, so its first value is a rise too.
      - alert: SratioMessagesDropped
        expr: delta(sratio_node_dropped_messages[1h]) > 0 or (sratio_node_dropped_messages unless last_over_time(sratio_node_dropped_messages[7d] offset 1h))
        labels: { severity: critical }
        annotations:
          summary: The spool of {{ $labels.node }} has dropped messages
          description: Some jobs have lost their receipts, and are scored from Slurm's figure. Its slurmd's log names them.
      - alert: SratioServiceTooOld
        expr: increase(sratio_messages_passed_over_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Nodes send messages that the service cannot read
          description: The nodes keep them. Upgrade the service.
