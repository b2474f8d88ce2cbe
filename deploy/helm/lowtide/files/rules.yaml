# Alert rules on /api/v1/metrics, for Prometheus's rule_files and for the chart's PrometheusRule.
# Grouping gives one alert however many web replicas are scraped, and `max_over_time` holds an
# alert open through a missed scrape.
groups:
  - name: lowtide.workloads
    rules:
      - alert: LowtideUrgentFinding
        expr: |
          group by (organization, cluster, namespace, workload, workload_type, container, team, environment, workload_id, kind) (
            max_over_time(lowtide_workload_finding{severity="urgent"}[5m])
          )
          * on (organization, workload_id) group_left (url)
          topk by (organization, workload_id) (1, max_over_time(lowtide_workload_info{origin="live"}[5m]))
        labels: {severity: critical}
        annotations:
          summary: A workload is being killed, or will soon run out of memory.
          description: '{{ $labels.workload }} has an urgent finding of kind {{ $labels.kind }}: {{ $labels.url }}'

      # Only a leak that is not yet urgent, and stays for an hour.
      - alert: LowtideLeak
        expr: |
          group by (organization, cluster, namespace, workload, workload_type, container, team, environment, workload_id) (
            max_over_time(lowtide_workload_finding{kind="leak", severity="warning"}[5m])
          )
          * on (organization, workload_id) group_left (url)
          topk by (organization, workload_id) (1, max_over_time(lowtide_workload_info{origin="live"}[5m]))
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A workload leaks memory.
          description: '{{ $labels.workload }} leaks memory: {{ $labels.url }}'

      # Muting the step that the change caused silences it.
      - alert: LowtideRegression
        expr: |
          group by (organization, cluster, namespace, workload, workload_type, container, team, environment, workload_id) (
            max_over_time(lowtide_workload_verdict{verdict="regressed"}[5m])
            and on (organization, workload_id)
            time() - max_over_time(lowtide_workload_verdict_timestamp_seconds[5m]) < 7 * 86400
            unless on (organization, workload_id) (
              max_over_time(lowtide_workload_muted_finding{kind="step"}[5m])
              unless on (organization, workload_id)
              max_over_time(lowtide_workload_finding{kind="step"}[5m])
            )
          )
          * on (organization, workload_id) group_left (url)
          topk by (organization, workload_id) (1, max_over_time(lowtide_workload_info{origin="live"}[5m]))
        labels: {severity: warning}
        annotations:
          summary: A change made a workload use more memory.
          description: '{{ $labels.workload }} uses more memory since its latest change: {{ $labels.url }}'

  - name: lowtide.health
    rules:
      - alert: LowtideSourceStale
        expr: max by (organization, source, source_kind) (max_over_time(lowtide_source_stale[5m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A source gives Lowtide no samples.
          description: 'The results for the workloads of {{ $labels.source }} are going out of date. The Sources page says why.'

      - alert: LowtideResultsStale
        expr: |
          max by (organization) (lowtide_source_newest_sample_timestamp_seconds)
          - max by (organization) (lowtide_workload_newest_sample_timestamp_seconds) > 2 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Samples arrive, but Lowtide does not analyze them.
          description: 'Results are {{ $value | humanizeDuration }} behind the samples. Check the workers and the scheduler.'

      - alert: LowtideMetricsAbsent
        expr: absent(lowtide_organization_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot scrape Lowtide.
          description: No other Lowtide alert can fire. Check the target, and whether its token has expired.
