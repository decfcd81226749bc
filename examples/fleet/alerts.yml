# Prometheus rules for `probe --report prometheus=FILE`, run every hour.
groups:
  - name: sandprobe
    rules:
      - alert: SandboxFailing
        expr: sandprobe_verdict{verdict="fail"} == 1
        labels:
          severity: critical
        annotations:
          summary: "The sandbox {{ $labels.sandbox }} has a way out"

      # One run that was cut short is no news. Two in a row are.
      - alert: SandboxAuditIncomplete
        expr: sandprobe_verdict{verdict="incomplete"} == 1
        for: 90m
        labels:
          severity: warning
        annotations:
          summary: "The sandbox {{ $labels.sandbox }} cannot be measured"

      # The file is stale, or is gone, or there has never been one.
      - alert: SandboxAuditHasNotRun
        expr: |
          time() - max_over_time(sandprobe_last_run_timestamp_seconds[1d]) > 3 * 3600
          or absent_over_time(sandprobe_last_run_timestamp_seconds[3h])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "probe has not run for three hours"
