# Prometheus's alerts for computed. They expect a job named "computed", whose client has `all_metrics: true`.
groups:
  - name: computed
    rules:
      - alert: ComputedUnreachable
        expr: up{job="computed"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon is not running, or refuses the scraper's token. Run `computectl doctor` there.
      - alert: ComputedNotReady
        expr: computed_ready == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The daemon has no device up, or is still loading. Run `computectl status`.
      - alert: ComputedDeviceDown
        expr: computed_device_down == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A device is down. `computectl devices` says why.
      - alert: ComputedWorkerRestarting
        expr: increase(computed_device_worker_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: A device's worker keeps dying. The log names the cause.
      - alert: ComputedFunctionFailedToLoad
        expr: computed_functions_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A file in model_dir did not load. `computectl models` says why.
      - alert: ComputedRequestsFailing
        expr: |
          sum without (reason) (rate(nv_inference_request_failure{job="computed", reason!="CANCELED"}[5m]))
            > 0.05 * (rate(nv_inference_request_success[5m]) + sum without (reason) (rate(nv_inference_request_failure[5m])))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of a function's requests fail. See the log's lines with event=failure.
      - alert: ComputedQueueSlow
        expr: histogram_quantile(0.95, rate(computed_queue_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of a function's requests wait for more than a second. `computectl top` shows who has the devices.
      - alert: ComputedClientOverloaded
        expr: rate(computed_client_requests_total{outcome="refused"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A client keeps meeting max_queued or limits.max_buffered.
      - alert: ComputedCallersRefused
        expr: rate(computed_calls_failed_total{code=~"UNAUTHENTICATED|PERMISSION_DENIED"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Someone keeps calling without the right. See the log's lines with event=refusal.
      - alert: ComputedLogLinesDropped
        expr: increase(computed_log_lines_dropped_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: Lines came too quickly, so the log lacks some.
