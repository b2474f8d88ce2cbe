# For `promtool test rules`. Series carry only the labels that each case is about.
rule_files: [../../deploy/helm/lowtide/files/rules.yaml]
evaluation_interval: 1m
tests:
  - name: an urgent finding pages once, outlasts a missed scrape, and resolves
    interval: 1m
    input_series:
      - series: lowtide_workload_finding{workload="api", workload_id="1", team="shop", kind="kills", severity="urgent", instance="a"}
        values: 1x4 stale 1x3 stale
      - series: lowtide_workload_finding{workload="api", workload_id="1", team="shop", kind="kills", severity="urgent", instance="b"}
        values: 1x4 stale 1x3 stale
      - {series: 'lowtide_workload_info{workload_id="1", origin="live", url="page", instance="a"}', values: 1x4 stale 1x20}
      - {series: 'lowtide_workload_info{workload_id="1", origin="live", url="page", instance="b"}', values: 1x4 stale 1x20}
      - {series: 'lowtide_workload_finding{workload_id="1", kind="at_cap", severity="warning"}', values: 1x20}
      - {series: 'lowtide_workload_finding{workload_id="2", kind="kills", severity="urgent"}', values: 1x20}
      - {series: 'lowtide_workload_info{workload_id="2", origin="history"}', values: 1x20}
    alert_rule_test:
      - eval_time: 5m
        alertname: LowtideUrgentFinding
        exp_alerts:
          - exp_labels: {severity: critical, workload: api, workload_id: "1", team: shop, kind: kills, url: page}
            exp_annotations:
              summary: A workload is being killed, or will soon run out of memory.
              description: "api has an urgent finding of kind kills: page"
      - {eval_time: 15m, alertname: LowtideUrgentFinding}

  - name: a slow leak warns after an hour, and an urgent one does not warn as well
    interval: 1m
    input_series:
      - {series: 'lowtide_workload_finding{workload="api", workload_id="1", kind="leak", severity="warning"}', values: 1x70}
      - {series: 'lowtide_workload_finding{workload_id="2", kind="leak", severity="urgent"}', values: 1x70}
      - {series: 'lowtide_workload_finding{workload_id="3", kind="leak", severity="warning"}', values: 1x70}
      - {series: 'lowtide_workload_info{workload_id="1", origin="live", url="page"}', values: 1x70}
      - {series: 'lowtide_workload_info{workload_id="2", origin="live"}', values: 1x70}
      - {series: 'lowtide_workload_info{workload_id="3", origin="simulated"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 55m, alertname: LowtideLeak}
      - eval_time: 65m
        alertname: LowtideLeak
        exp_alerts:
          - exp_labels: {severity: warning, workload: api, workload_id: "1", url: page}
            exp_annotations: {summary: A workload leaks memory., description: "api leaks memory: page"}

  - name: a regression warns, unless it is over a week old or its step is muted
    interval: 1m
    input_series:
      - {series: 'lowtide_workload_verdict{workload="api", workload_id="1", verdict="regressed"}', values: "1"}
      - {series: 'lowtide_workload_verdict{workload_id="2", verdict="regressed"}', values: "1"}
      - {series: 'lowtide_workload_verdict{workload_id="3", verdict="regressed"}', values: "1"}
      - {series: 'lowtide_workload_verdict{workload_id="4", verdict="improved"}', values: "1"}
      - {series: 'lowtide_workload_verdict_timestamp_seconds{workload_id="1"}', values: "-500000"}
      - {series: 'lowtide_workload_verdict_timestamp_seconds{workload_id="2"}', values: "-700000"}
      - {series: 'lowtide_workload_verdict_timestamp_seconds{workload_id="3"}', values: "0"}
      - {series: 'lowtide_workload_verdict_timestamp_seconds{workload_id="4"}', values: "0"}
      # The first has an older step that is muted, and a new one that is not.
      - {series: 'lowtide_workload_muted_finding{workload_id="1", kind="step"}', values: "1"}
      - {series: 'lowtide_workload_finding{workload_id="1", kind="step"}', values: "1"}
      - {series: 'lowtide_workload_muted_finding{workload_id="3", kind="step"}', values: "1"}
      - {series: 'lowtide_workload_info{workload_id="1", origin="live", url="page"}', values: "1"}
      - {series: 'lowtide_workload_info{workload_id="2", origin="live"}', values: "1"}
      - {series: 'lowtide_workload_info{workload_id="3", origin="live"}', values: "1"}
      - {series: 'lowtide_workload_info{workload_id="4", origin="live"}', values: "1"}
    alert_rule_test:
      - eval_time: 1m
        alertname: LowtideRegression
        exp_alerts:
          - exp_labels: {severity: warning, workload: api, workload_id: "1", url: page}
            exp_annotations:
              summary: A change made a workload use more memory.
              description: "api uses more memory since its latest change: page"

  - name: silence is not taken for health
    interval: 1m
    input_series:
      - {series: 'lowtide_source_stale{source="prod", instance="a"}', values: 1x30}
      - {series: 'lowtide_source_stale{source="prod", instance="b"}', values: 1x30}
      - {series: 'lowtide_source_stale{source="test"}', values: 0x30}
      - {series: 'lowtide_source_newest_sample_timestamp_seconds{organization="stuck"}', values: 10800x30}
      - {series: 'lowtide_workload_newest_sample_timestamp_seconds{organization="stuck"}', values: 0x30}
      - {series: 'lowtide_source_newest_sample_timestamp_seconds{organization="well"}', values: 10800x30}
      - {series: 'lowtide_workload_newest_sample_timestamp_seconds{organization="well"}', values: 7200x30}
      - {series: lowtide_organization_info, values: 1x15 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: LowtideSourceStale}
      - eval_time: 20m
        alertname: LowtideSourceStale
        exp_alerts:
          - exp_labels: {severity: warning, source: prod}
            exp_annotations:
              summary: A source gives Lowtide no samples.
              description: The results for the workloads of prod are going out of date. The Sources page says why.
      - eval_time: 20m
        alertname: LowtideResultsStale
        exp_alerts:
          - exp_labels: {severity: warning, organization: stuck}
            exp_annotations:
              summary: Samples arrive, but Lowtide does not analyze them.
              description: Results are 3h 0m 0s behind the samples. Check the workers and the scheduler.
      - {eval_time: 20m, alertname: LowtideMetricsAbsent}
      - eval_time: 30m
        alertname: LowtideMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Prometheus cannot scrape Lowtide.
              description: No other Lowtide alert can fire. Check the target, and whether its token has expired.
