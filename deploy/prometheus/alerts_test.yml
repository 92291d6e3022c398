# promtool test rules alerts_test.yml
rule_files: [alerts.yml]

tests:
  - name: drift fires for ten minutes, names the features, and ignores a restart
    interval: 1m
    input_series:
      - {series: 'marginstream_drift_events_total{pipeline="p", instance="a"}', values: 0x10 1x30}
      - {series: 'marginstream_drift_events_total{pipeline="restarted", instance="b"}', values: 4x10 0x30}
      - {series: 'marginstream_feature_drift{pipeline="p", feature="heat"}', values: _x11 1.5x30}
      - {series: 'marginstream_feature_drift{pipeline="p", feature="flow"}', values: _x11 -3x30}
    alert_rule_test:
      - {alertname: MarginstreamDrift, eval_time: 10m}
      - alertname: MarginstreamDrift
        eval_time: 11m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: info}
            exp_annotations:
              summary: The data of p has drifted.
              description: "Largest feature shifts, in standard deviations: flow (3.0) heat (1.5)"
              runbook: docs/monitoring.md#marginstreamdrift
      - {alertname: MarginstreamDrift, eval_time: 22m}

  - name: a collapse is a sustained low balance or a drop to one cluster, not unequal or single clusters
    interval: 1m
    input_series:
      - {series: 'marginstream_balance{pipeline="p"}', values: 0.9x4 0.1x30}
      - {series: 'marginstream_clusters{pipeline="p"}', values: 4x35}
      - {series: 'marginstream_clusters{pipeline="merged"}', values: 3x4 1x30}
      - {series: 'marginstream_balance{pipeline="unequal"}', values: 0.4x35}
      - {series: 'marginstream_clusters{pipeline="unequal"}', values: 4x35}
      - {series: 'marginstream_balance{pipeline="single"}', values: 0x35}
      - {series: 'marginstream_clusters{pipeline="single"}', values: 1x35}
    alert_rule_test:
      - {alertname: MarginstreamBalanceCollapsed, eval_time: 14m}
      - alertname: MarginstreamBalanceCollapsed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: One cluster of p receives nearly every row.
              runbook: docs/monitoring.md#marginstreambalancecollapsed
          - exp_labels: {pipeline: merged, severity: warning}
            exp_annotations:
              summary: One cluster of merged receives nearly every row.
              runbook: docs/monitoring.md#marginstreambalancecollapsed

  - name: lag is summed over workers, and compared with their throughput
    interval: 1m
    input_series:
      - {series: 'marginstream_consumer_lag{pipeline="p", instance="a", partition="0"}', values: 700x30}
      - {series: 'marginstream_consumer_lag{pipeline="p", instance="b", partition="1"}', values: 0x9 700x20}
      - {series: 'marginstream_rows_total{pipeline="p", instance="a"}', values: 0+500x30}
      - {series: 'marginstream_rows_total{pipeline="p", instance="b"}', values: 0+500x30}
      - {series: 'marginstream_consumer_lag{pipeline="fast", partition="0"}', values: 50000x30}
      - {series: 'marginstream_rows_total{pipeline="fast"}', values: 0+6000000x30}
    alert_rule_test:
      - {alertname: MarginstreamLagging, eval_time: 19m}
      - alertname: MarginstreamLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: The workers of p lag by more than one minute of processing.
              runbook: docs/monitoring.md#marginstreamlagging

  - name: the reject rate fires above 1%, and excludes tombstones
    interval: 1m
    input_series:
      - {series: 'marginstream_rows_total{pipeline="p", outcome="clustered"}', values: 0+950x30}
      - {series: 'marginstream_rows_total{pipeline="p", outcome="rejected"}', values: 0x10 50+50x19}
      - {series: 'marginstream_rows_total{pipeline="p", outcome="tombstone"}', values: 0+100000x30}
      - {series: 'marginstream_rows_total{pipeline="few", outcome="clustered"}', values: 0+1000x30}
      - {series: 'marginstream_rows_total{pipeline="few", outcome="rejected"}', values: 0+5x30}
    alert_rule_test:
      - {alertname: MarginstreamRejectingRecords, eval_time: 14m}
      - alertname: MarginstreamRejectingRecords
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: p rejects 5% of its records.
              runbook: docs/monitoring.md#marginstreamrejectingrecords

  - name: a pipeline is stalled when none of its workers processes a record
    interval: 1m
    input_series:
      - {series: 'marginstream_rows_total{pipeline="p", instance="a"}', values: 0+100x10 1000x30}
      - {series: 'marginstream_rows_total{pipeline="p", instance="standby"}', values: 0x40}
    alert_rule_test:
      - {alertname: MarginstreamStalled, eval_time: 22m}
      - alertname: MarginstreamStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: No record was processed by p in the last ten minutes.
              runbook: docs/monitoring.md#marginstreamstalled

  - name: a worker is down when it is unreachable or stays unready, but not in a rebalance
    interval: 1m
    input_series:
      - {series: 'marginstream_ready{pipeline="p", job="j", instance="dead"}', values: 1x4 stale}
      - {series: 'up{job="j", instance="dead"}', values: 1x4 0x20}
      - {series: 'marginstream_ready{pipeline="p", job="j", instance="unready"}', values: 1x4 0x20}
      - {series: 'marginstream_ready{pipeline="p", job="j", instance="rebalanced"}', values: 1x8 0 0 1x10}
      - {series: 'up{job="other", instance="unrelated"}', values: 0x25}
    alert_rule_test:
      - {alertname: MarginstreamWorkerDown, eval_time: 9m}
      - alertname: MarginstreamWorkerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pipeline: p, instance: dead, severity: critical}
            exp_annotations:
              summary: The worker dead of p is down or not ready.
              runbook: docs/monitoring.md#marginstreamworkerdown
          - exp_labels: {pipeline: p, instance: unready, severity: critical}
            exp_annotations:
              summary: The worker unready of p is down or not ready.
              runbook: docs/monitoring.md#marginstreamworkerdown

  - name: the refresh alert fires when most searches fail, and a rejected search is not a failure
    interval: 1m
    input_series:
      - {series: 'marginstream_metric_refreshes_total{pipeline="p", outcome="failed"}', values: 0x9 1+1x30}
      - {series: 'marginstream_metric_refreshes_total{pipeline="p", outcome="accepted"}', values: 0x40}
      - {series: 'marginstream_metric_refreshes_total{pipeline="once", outcome="failed"}', values: 0x9 1x30}
      - {series: 'marginstream_metric_refreshes_total{pipeline="once", outcome="rejected"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: MarginstreamRefreshesFailing, eval_time: 24m}
      - alertname: MarginstreamRefreshesFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {pipeline: p, severity: warning}
            exp_annotations:
              summary: Most metric refreshes in p fail.
              runbook: docs/monitoring.md#marginstreamrefreshesfailing
