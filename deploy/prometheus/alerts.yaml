# For the file that `--metrics` writes, as node_exporter's textfile collector serves it.
groups:
  - name: zooport
    rules:
      - alert: ZooportRunStopped
        expr: zooport_run_completed == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.command }} stopped early on {{ $labels.store }}"

      - alert: ZooportNewFailures
        expr: zooport_run_new_failures > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} models newly failed in {{ $labels.store }}"

      # A run that is killed, or never starts, leaves the last night's file as it was.
      - alert: ZooportRunOverdue
        expr: time() - zooport_run_end_timestamp_seconds > 36 * 3600
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.command }} has ended on {{ $labels.store }} for 36 hours"

      - alert: ZooportMetricsMissing
        expr: absent(zooport_run_completed)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No metrics of zooport are being collected
