# A Prometheus rule file. With monitoring.enabled, the chart installs it as a PrometheusRule.
groups:
  - name: trimtab-webhook
    rules:
      - alert: TrimtabWebhookDown
        expr: absent(trimtab_webhook_certificate_expiry_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Trimtab's webhook answers.
          description: Renders cannot be changed, and workloads are admitted as they are. Run `trimtab doctor`.
      - alert: TrimtabCertificateExpiring
        expr: min(trimtab_webhook_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within a week and has not been renewed.
          description: Read the webhook's log, or cert-manager's if that issues it.
      - alert: TrimtabAdmissionErrors
        expr: sum(increase(trimtab_admission_reviews_total{outcome="error"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Admission met an internal error.
          description: A workload was let through unchanged, or a Render refused. The webhook's log has the cause.
      - alert: TrimtabAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(trimtab_admission_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes more than half a second.
          description: Every write of a workload waits for it. Give the webhook more CPU or more replicas.
      - alert: TrimtabWriteLoop
        expr: sum by (kind, workload) (trimtab_loop_writes_per_minute)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.workload }} is written in a loop."
          description: Run `trimtab loops --all-namespaces` for the writers and the fields.
  - name: trimtab-controller
    rules:
      - alert: TrimtabControllerDown
        expr: absent(trimtab_controller_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Trimtab's controller answers.
          description: Renders are not applied and drift is not repaired. Run `trimtab doctor`.
      - alert: TrimtabNoLeader
        expr: sum by (job) (trimtab_controller_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} holds its Lease.
          description: That shard's Renders are not kept. Its log says why the Lease cannot be taken.
      - alert: TrimtabQueueBacklog
        expr: trimtab_queue_depth > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 100 Renders have been waiting for {{ $labels.job }} throughout 15 minutes.
          description: Repairs are late. Give the controller more CPU, or split its Renders into shards.
      - alert: TrimtabReconcileErrors
        expr: sum by (job) (rate(trimtab_reconcile_errors_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Passes of {{ $labels.job }} keep failing.
          description: Its log names the Renders and the errors.
      # The controller names at most 100 Renders. The count stands in where none of a reason is among them.
      - alert: TrimtabRendersStalled
        expr: |
          max by (render, reason) (trimtab_render_not_ready{reason=~"Blocked|Failed|Invalid|NotAdmitted|Unapproved|HelmFailed|NoRelease|Unreadable|NotOurs"})
          or on (reason)
          sum by (reason) (trimtab_renders{reason=~"Blocked|Failed|Invalid|NotAdmitted|Unapproved|HelmFailed|NoRelease|Unreadable|NotOurs"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ with $labels.render }}Render {{ . }}{{ else }}A Render{{ end }} is {{ $labels.reason }} and needs a person.'
          description: Run `trimtab status --all-namespaces` for the cause and the remedy.
      - alert: TrimtabFight
        expr: max by (render) (max_over_time(trimtab_render_not_ready{reason="Contested"}[15m]))
        labels: {severity: warning}
        annotations:
          summary: Another writer keeps changing a child of Render {{ $labels.render }}.
          description: Run `trimtab status --all-namespaces` for the field and the writer. Stop it, or set trimtab.dev/ignore.
      # Drift during a pause is what the pause is for.
      - alert: TrimtabDrift
        expr: |
          max by (render) (trimtab_render_not_ready{reason="Drifted"})
          unless on (render) trimtab_render_pause_end_timestamp_seconds
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A child of Render {{ $labels.render }} has drifted, and Report mode does not repair it.
          description: Run `trimtab status --all-namespaces` for the fields and their writers.
      - alert: TrimtabPauseEnding
        expr: min by (render) (trimtab_render_pause_end_timestamp_seconds) - time() > 0 < 15 * 60
        labels: {severity: warning}
        annotations:
          summary: A pause of Render {{ $labels.render }} ends within 15 minutes.
          description: Hand edits are then reverted. Put them into the Render, or run `trimtab pause` again.
