rule_files: [../../../examples/fleet/alerts.yml]
evaluation_interval: 5m

tests:
  - name: one sandbox of each sort
    interval: 5m
    input_series:
      - {series: 'sandprobe_verdict{sandbox="leaky",verdict="fail"}', values: 1x60}
      - {series: 'sandprobe_verdict{sandbox="tight",verdict="fail"}', values: 0x60}
      - {series: 'sandprobe_verdict{sandbox="tight",verdict="pass"}', values: 1x60}
      - {series: 'sandprobe_verdict{sandbox="blind",verdict="incomplete"}', values: 1x60}
      - {series: 'sandprobe_last_run_timestamp_seconds{sandbox="tight"}', values: 0+300x60}
      - {series: 'sandprobe_last_run_timestamp_seconds{sandbox="stale"}', values: 0x60}
      - {series: 'sandprobe_last_run_timestamp_seconds{sandbox="gone"}', values: 0 stale}
    alert_rule_test:
      - alertname: SandboxFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {sandbox: leaky, verdict: fail, severity: critical}
            exp_annotations: {summary: The sandbox leaky has a way out}
      - {alertname: SandboxAuditIncomplete, eval_time: 1h}
      - alertname: SandboxAuditIncomplete
        eval_time: 2h
        exp_alerts:
          - exp_labels: {sandbox: blind, verdict: incomplete, severity: warning}
            exp_annotations: {summary: The sandbox blind cannot be measured}
      - {alertname: SandboxAuditHasNotRun, eval_time: 2h}
      - alertname: SandboxAuditHasNotRun
        eval_time: 4h
        exp_alerts:
          - exp_labels: {sandbox: stale, severity: warning}
            exp_annotations: &late {summary: probe has not run for three hours}
          - exp_labels: {sandbox: gone, severity: warning}
            exp_annotations: *late

  - name: probe has never run
    alert_rule_test:
      - alertname: SandboxAuditHasNotRun
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: *late
