groups:
  - name: marginstream
    rules:
      - alert: MarginstreamDrift
        expr: sum by (pipeline) (increase(marginstream_drift_events_total[10m])) > 0
        labels:
          severity: info
        annotations:
          summary: The data of {{ $labels.pipeline }} has drifted.
          description: >-
            Largest feature shifts, in standard deviations:
            {{- range printf "sort_desc(topk(3, abs(marginstream_feature_drift{pipeline=%q})))" $labels.pipeline | query }}
            {{ .Labels.feature }} ({{ printf "%.1f" .Value }})
            {{- end }}
          runbook: docs/monitoring.md#marginstreamdrift

      - alert: MarginstreamBalanceCollapsed
        # With two clusters, a balance of 0.2 is 97% of the rows in one.
        expr: |
          max by (pipeline) (marginstream_balance < 0.2 and marginstream_clusters > 1)
          or (
            max by (pipeline) (marginstream_clusters) == 1
            and max by (pipeline) (max_over_time(marginstream_clusters[1h])) > 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One cluster of {{ $labels.pipeline }} receives nearly every row.
          runbook: docs/monitoring.md#marginstreambalancecollapsed

      - alert: MarginstreamLagging
        # The lag is compared with the throughput, so that the rule suits both slow and fast topics.
        expr: |
          sum by (pipeline) (marginstream_consumer_lag) > 100
          and sum by (pipeline) (marginstream_consumer_lag)
            > 60 * sum by (pipeline) (rate(marginstream_rows_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The workers of {{ $labels.pipeline }} lag by more than one minute of processing.
          runbook: docs/monitoring.md#marginstreamlagging

      - alert: MarginstreamRejectingRecords
        expr: |
          sum by (pipeline) (rate(marginstream_rows_total{outcome="rejected"}[5m]))
          / sum by (pipeline) (rate(marginstream_rows_total{outcome!="tombstone"}[5m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pipeline }} rejects {{ $value | humanizePercentage }} of its records."
          runbook: docs/monitoring.md#marginstreamrejectingrecords

      - alert: MarginstreamStalled
        expr: sum by (pipeline) (increase(marginstream_rows_total[10m])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No record was processed by {{ $labels.pipeline }} in the last ten minutes.
          runbook: docs/monitoring.md#marginstreamstalled

      - alert: MarginstreamWorkerDown
        # A target that is down has no stats, so its pipeline label comes from its last sample.
        expr: |
          max by (pipeline, instance) (marginstream_ready) == 0
          or max by (pipeline, instance) (last_over_time(marginstream_ready[1d]) and on (job, instance) up == 0)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The worker {{ $labels.instance }} of {{ $labels.pipeline }} is down or not ready.
          runbook: docs/monitoring.md#marginstreamworkerdown

      - alert: MarginstreamRefreshesFailing
        expr: |
          sum by (pipeline) (increase(marginstream_metric_refreshes_total{outcome="failed"}[1h]))
          > sum by (pipeline) (increase(marginstream_metric_refreshes_total{outcome!="failed"}[1h]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Most metric refreshes in {{ $labels.pipeline }} fail.
          runbook: docs/monitoring.md#marginstreamrefreshesfailing
