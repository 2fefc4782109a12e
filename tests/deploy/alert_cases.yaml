# For `promtool test rules`. Instance or graph "a" is in trouble, and "b" is just short of it.
# A check without exp_alerts expects silence.
rule_files: [../../docker/prometheus/alerts.yaml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="flatserve", instance="a"}', values: 1 1 0 0 1}
      - {series: 'up{job="flatserve", instance="b"}', values: 1 1 1 0 1}
      - {series: 'up{job="other", instance="c"}', values: 0 0 0 0 0}
    alert_rule_test:
      - alertname: FlatserveDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: flatserve, instance: a}
            exp_annotations: {summary: a does not answer scrapes.}
      - {alertname: FlatserveDown, eval_time: 4m}

  # Replica c joins for a rolling update. Then a stops at 21m, and b at 61m.
  - interval: 1m
    input_series:
      - {series: 'up{job="flatserve", instance="a"}', values: 1+0x20 stale}
      - {series: 'up{job="flatserve", instance="b"}', values: 1+0x60 stale}
      - {series: 'up{job="flatserve", instance="c"}', values: _x10 1 1 stale}
    alert_rule_test:
      - {alertname: FlatserveReplicaLost, eval_time: 18m}
      - {alertname: FlatserveDown, eval_time: 25m}
      - {alertname: FlatserveGone, eval_time: 25m}
      - alertname: FlatserveReplicaLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Replicas are 1 short of their usual number in the last hour.}
      - {alertname: FlatserveReplicaLost, eval_time: 55m}
      - alertname: FlatserveGone
        eval_time: 63m
        exp_alerts:
          - exp_labels: {severity: critical, job: flatserve}
            exp_annotations: {summary: No replica can be found.}

  # Replica c is still starting, and d is of another release.
  - interval: 1m
    input_series:
      - {series: 'flatserve_ready{instance="a"}', values: 1+0x7}
      - {series: 'flatserve_ready{instance="b"}', values: 1+0x7}
      - {series: 'flatserve_ready{instance="c"}', values: 0+0x7}
      - {series: 'flatserve_ready{instance="d", service="other"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="a", graph="same", version="1"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="b", graph="same", version="1"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="a", graph="behind", version="2"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="b", graph="behind", version="1"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="a", graph="lacking", version="1"}', values: 1+0x7}
      - {series: 'flatserve_graph_info{instance="c", graph="lacking", version="1"}', values: 1+0x7}
      - series: flatserve_graph_info{instance="d", service="other", graph="same", version="7"}
        values: 1+0x7
    alert_rule_test:
      - {alertname: FlatserveReplicasDisagree, eval_time: 4m}
      - alertname: FlatserveReplicasDisagree
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, graph: behind}
            exp_annotations: {summary: "Some replicas lack behind, or serve another version of it."}
          - exp_labels: {severity: warning, graph: lacking}
            exp_annotations: {summary: "Some replicas lack lacking, or serve another version of it."}

  - interval: 1m
    input_series:
      - {series: 'flatserve_ready{instance="a"}', values: 0+0x6}
      - {series: 'flatserve_ready{instance="b"}', values: 0 0 0 0 1 1 1}
    alert_rule_test:
      - {alertname: FlatserveNotReady, eval_time: 3m}
      - alertname: FlatserveNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is stuck starting or draining, or lacks a graph."}

  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="flatserve", instance="a"}', values: 1 2 3 4+0x20}
      - {series: 'process_start_time_seconds{job="flatserve", instance="b"}', values: 1 2 3 3+0x20}
    alert_rule_test:
      - alertname: FlatserveRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: flatserve, instance: a}
            exp_annotations: {summary: a restarted 3 times in 15 minutes.}
      - {alertname: FlatserveRestarting, eval_time: 20m}

  # The first error makes the series, at 3m. The second comes at 24m.
  - interval: 1m
    input_series:
      - series: flatserve_requests_total{instance="a", graph="g", status="INTERNAL"}
        values: _ _ _ 1+0x20 2+0x20
      - series: flatserve_requests_total{instance="b", graph="g", status="INVALID_ARGUMENT"}
        values: 0+9x44
    alert_rule_test:
      - {alertname: FlatserveInternalErrors, eval_time: 2m}
      - alertname: FlatserveInternalErrors
        eval_time: 4m
        exp_alerts: &internal
          - exp_labels: {severity: warning, instance: a, graph: g}
            exp_annotations: {summary: "a failed with INTERNAL: its log has the cause."}
      - {alertname: FlatserveInternalErrors, eval_time: 20m}
      - {alertname: FlatserveInternalErrors, eval_time: 25m, exp_alerts: *internal}
      - {alertname: FlatserveInternalErrors, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'flatserve_requests_total{instance="a", graph="g", status="OK"}', values: 0+90x12}
      - series: flatserve_requests_total{instance="a", status="RESOURCE_EXHAUSTED"}
        values: 0+10x12
      - {series: 'flatserve_requests_total{instance="b", graph="g", status="OK"}', values: 0+96x12}
      - series: flatserve_requests_total{instance="b", status="RESOURCE_EXHAUSTED"}
        values: 0+4x12
    alert_rule_test:
      - {alertname: FlatserveOverloaded, eval_time: 4m}
      - alertname: FlatserveOverloaded
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a refuses 10% of requests.}

  - interval: 1m
    input_series:
      - {series: 'flatserve_requests_total{graph="a", version="1", status="OK"}', values: 0+45x12}
      - {series: 'flatserve_requests_total{graph="a", version="2", status="OK"}', values: 0+45x12}
      - {series: 'flatserve_requests_total{graph="a", status="DEADLINE_EXCEEDED"}', values: 0+10x12}
      - {series: 'flatserve_requests_total{graph="b", status="OK"}', values: 0+96x12}
      - {series: 'flatserve_requests_total{graph="b", status="DEADLINE_EXCEEDED"}', values: 0+4x12}
    alert_rule_test:
      - alertname: FlatserveMissingDeadlines
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, graph: a}
            exp_annotations: {summary: 10% of requests miss their deadline.}

  # No one status or version of a fails most of its requests, and its readiness is polled.
  # Graph "unloaded" has no version, and no call that succeeded.
  - interval: 1m
    input_series:
      - series: flatserve_requests_total{graph="a", version="1", method="ModelInfer", status="OK"}
        values: 0+40x12
      - series: flatserve_requests_total{graph="a", version="1", method="ModelInfer", status="CANCELLED"}
        values: 0+30x12
      - series: flatserve_requests_total{graph="a", version="2", method="ModelInfer", status="INVALID_ARGUMENT"}
        values: 0+30x12
      - series: flatserve_requests_total{graph="a", method="ModelReady", status="OK"}
        values: 0+500x12
      - series: flatserve_requests_total{graph="b", version="1", method="ModelInfer", status="OK"}
        values: 0+51x12
      - series: flatserve_requests_total{graph="b", version="2", method="ModelInfer", status="INTERNAL"}
        values: 0+49x12
      - series: flatserve_requests_total{graph="unloaded", method="ModelInfer", status="UNAVAILABLE"}
        values: 0+2x12
    alert_rule_test:
      - {alertname: FlatserveGraphFailing, eval_time: 4m}
      - alertname: FlatserveGraphFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, graph: a}
            exp_annotations: {summary: 60% of the inferences of a fail.}
          - exp_labels: {severity: critical, graph: unloaded}
            exp_annotations: {summary: 100% of the inferences of unloaded fail.}

  # Nobody is paged for a bad call now and then, for one burst, or for calls to unknown graphs.
  - interval: 1m
    input_series:
      - series: flatserve_requests_total{graph="seldom", method="ModelInfer", status="INVALID_ARGUMENT"}
        values: 0 1 1 2 2 3 3 4 4 5 5 6 6
      - series: flatserve_requests_total{graph="burst", method="ModelInfer", status="INVALID_ARGUMENT"}
        values: 0 0 100+0x10
      - series: flatserve_requests_total{method="ModelInfer", status="NOT_FOUND"}
        values: 0+100x12
    alert_rule_test:
      - {alertname: FlatserveGraphFailing, eval_time: 6m}
      - {alertname: FlatserveGraphFailing, eval_time: 7m}
      - {alertname: FlatserveGraphFailing, eval_time: 12m}

  # Graph b is slow only to upload.
  - interval: 1m
    input_series:
      - series: flatserve_request_duration_seconds_bucket{graph="a", method="ModelInfer", le="1.0"}
        values: 0+97x15
      - series: flatserve_request_duration_seconds_bucket{graph="a", method="ModelInfer", le="2.5"}
        values: 0+100x15
      - series: flatserve_request_duration_seconds_bucket{graph="a", method="ModelInfer", le="+Inf"}
        values: 0+100x15
      - series: flatserve_request_duration_seconds_bucket{graph="b", method="Upload", le="2.5"}
        values: 0+0x15
      - series: flatserve_request_duration_seconds_bucket{graph="b", method="Upload", le="+Inf"}
        values: 0+100x15
    alert_rule_test:
      - {alertname: FlatserveSlow, eval_time: 9m}
      - alertname: FlatserveSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, graph: a}
            exp_annotations: {summary: The p99 latency of a is 2s.}

  # Instance c is idle.
  - interval: 1m
    input_series:
      - {series: 'flatserve_queue_duration_seconds_sum{instance="a"}', values: 0+25x15}
      - {series: 'flatserve_queue_duration_seconds_count{instance="a"}', values: 0+100x15}
      - {series: 'flatserve_queue_duration_seconds_sum{instance="b"}', values: 0+9x15}
      - {series: 'flatserve_queue_duration_seconds_count{instance="b"}', values: 0+100x15}
      - {series: 'flatserve_queue_duration_seconds_sum{instance="c"}', values: 50+0x15}
      - {series: 'flatserve_queue_duration_seconds_count{instance="c"}', values: 10+0x15}
    alert_rule_test:
      - alertname: FlatserveQueueing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Inferences wait 250ms on a.}

  - interval: 1m
    input_series:
      - {series: 'flatserve_graph_load_failing{instance="a", graph="g"}', values: 0 1 1 1 0}
      - {series: 'flatserve_graph_load_failing{instance="b", graph="g"}', values: 0 0 1 1 0}
    alert_rule_test:
      - alertname: FlatserveGraphNotLoading
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, graph: g}
            exp_annotations: {summary: "a cannot load g: its log has the cause."}
      - {alertname: FlatserveGraphNotLoading, eval_time: 4m}

  - interval: 1m
    input_series:
      - {series: 'process_resident_memory_bytes{instance="a"}', values: 95+0x6}
      - {series: 'flatserve_memory_limit_bytes{instance="a"}', values: 100+0x6}
      - {series: 'process_resident_memory_bytes{instance="b"}', values: 89+0x6}
      - {series: 'flatserve_memory_limit_bytes{instance="b"}', values: 100+0x6}
      - {series: 'flatserve_graph_memory_bytes{instance="a", graph="g"}', values: 23+0x6}
      - {series: 'flatserve_graph_memory_bytes{instance="a", graph="h"}', values: 23+0x6}
      - {series: 'flatserve_graph_memory_limit_bytes{instance="a"}', values: 50+0x6}
      - {series: 'flatserve_graph_memory_bytes{instance="b", graph="g"}', values: 44+0x6}
      - {series: 'flatserve_graph_memory_limit_bytes{instance="b"}', values: 50+0x6}
    alert_rule_test:
      - alertname: FlatserveMemoryHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a uses 95% of its memory.}
      - alertname: FlatserveGraphMemoryHigh
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: Graphs fill 92% of their room on a.}
