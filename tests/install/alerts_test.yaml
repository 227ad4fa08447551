# For `promtool test rules`. Each alert is seen to fire, beside a series or a time for which it must not.
rule_files: [../../deploy/chart/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the programs
    interval: 1m
    input_series:
      - {series: 'trimtab_webhook_certificate_expiry_timestamp_seconds{job="webhook"}', values: 500000+0x70 stale}
      - {series: 'trimtab_controller_leader{job="blue",instance="a"}', values: 0+0x70 stale}
      - {series: 'trimtab_controller_leader{job="rest",instance="b"}', values: 0+0x70 stale}
      - {series: 'trimtab_controller_leader{job="rest",instance="c"}', values: 1+0x70 stale}
      - {series: 'trimtab_queue_depth{job="blue"}', values: 101+0x70}
      - {series: 'trimtab_queue_depth{job="rest"}', values: 500+0x60 0 500+0x9}
      - {series: 'trimtab_reconcile_errors_total{job="blue"}', values: 0+1x70}
      - {series: 'trimtab_reconcile_errors_total{job="rest"}', values: 9+0x70}
      - {series: 'trimtab_admission_reviews_total{outcome="error"}', values: 0+0x60 1+0x9}
      - {series: 'trimtab_admission_reviews_total{outcome="refused"}', values: 0+1x70}
      - {series: 'trimtab_admission_duration_seconds_bucket{le="0.25"}', values: 0+90x70}
      - {series: 'trimtab_admission_duration_seconds_bucket{le="1.0"}', values: 0+100x70}
      - {series: 'trimtab_admission_duration_seconds_bucket{le="+Inf"}', values: 0+100x70}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="TrimtabCertificateExpiring"}', value: 1}
          - {labels: '{alertname="TrimtabAdmissionErrors"}', value: 1}
          - {labels: '{alertname="TrimtabAdmissionSlow"}', value: 1}
          - {labels: '{alertname="TrimtabNoLeader",job="blue"}', value: 1}
          - {labels: '{alertname="TrimtabQueueBacklog",job="blue"}', value: 1}
          - {labels: '{alertname="TrimtabReconcileErrors",job="blue"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing",alertname=~".*Down"})
        eval_time: 77m
        exp_samples:
          - {labels: '{alertname="TrimtabWebhookDown"}', value: 1}
          - {labels: '{alertname="TrimtabControllerDown"}', value: 1}

  - name: Renders and workloads
    interval: 1m
    input_series:
      - {series: 'trimtab_render_not_ready{render="shop/web",reason="Blocked"}', values: 1+0x60}
      - {series: 'trimtab_render_not_ready{render="shop/chart",reason="HelmFailed"}', values: 1+0x60}
      - {series: 'trimtab_render_not_ready{render="shop/upgrading",reason="HelmWorking"}', values: 1+0x60}
      - {series: 'trimtab_render_not_ready{render="shop/new",reason="Progressing"}', values: 1+0x60}
      - {series: 'trimtab_render_not_ready{render="shop/fought",reason="Contested"}', values: 1 1 stale}
      - {series: 'trimtab_render_not_ready{render="shop/watched",reason="Drifted"}', values: 1+0x60}
      - {series: 'trimtab_render_not_ready{render="shop/paused",reason="Drifted"}', values: 1+0x60}
      - {series: 'trimtab_render_pause_end_timestamp_seconds{render="shop/paused"}', values: 3000+0x60}
      - {series: 'trimtab_renders{reason="Blocked"}', values: 1+0x60}
      - {series: 'trimtab_renders{reason="Failed"}', values: 3+0x60}
      - {series: 'trimtab_renders{reason="Invalid"}', values: 0+0x60}
      - {series: 'trimtab_loop_writes_per_minute{kind="Deployment",workload="shop/db",instance="a"}', values: 9+0x60}
      - {series: 'trimtab_loop_writes_per_minute{kind="Deployment",workload="shop/db",instance="b"}', values: 9+0x60}
    alert_rule_test:
      - {alertname: TrimtabRendersStalled, eval_time: 14m}
      - alertname: TrimtabRendersStalled
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, render: shop/web, reason: Blocked}
            exp_annotations:
              summary: Render shop/web is Blocked and needs a person.
              description: Run `trimtab status --all-namespaces` for the cause and the remedy.
          - exp_labels: {severity: warning, render: shop/chart, reason: HelmFailed}
            exp_annotations:
              summary: Render shop/chart is HelmFailed and needs a person.
              description: Run `trimtab status --all-namespaces` for the cause and the remedy.
          - exp_labels: {severity: warning, reason: Failed}
            exp_annotations:
              summary: A Render is Failed and needs a person.
              description: Run `trimtab status --all-namespaces` for the cause and the remedy.
      - alertname: TrimtabFight
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, render: shop/fought}
            exp_annotations:
              summary: Another writer keeps changing a child of Render shop/fought.
              description: Run `trimtab status --all-namespaces` for the field and the writer. Stop it, or set trimtab.dev/ignore.
      - {alertname: TrimtabFight, eval_time: 20m}
      - alertname: TrimtabDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, render: shop/watched}
            exp_annotations:
              summary: A child of Render shop/watched has drifted, and Report mode does not repair it.
              description: Run `trimtab status --all-namespaces` for the fields and their writers.
      - {alertname: TrimtabPauseEnding, eval_time: 34m}
      - alertname: TrimtabPauseEnding
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, render: shop/paused}
            exp_annotations:
              summary: A pause of Render shop/paused ends within 15 minutes.
              description: Hand edits are then reverted. Put them into the Render, or run `trimtab pause` again.
      - {alertname: TrimtabPauseEnding, eval_time: 51m}
      - alertname: TrimtabWriteLoop
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Deployment, workload: shop/db}
            exp_annotations:
              summary: Deployment shop/db is written in a loop.
              description: Run `trimtab loops --all-namespaces` for the writers and the fields.
