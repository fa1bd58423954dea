# Triton's cumulative times, for dashboards and autoscalers that use them. /metrics has the same times in seconds,
# because `promtool check metrics` refuses a name that ends in "_us".
groups:
  - name: computed-as-triton
    rules:
      - record: nv_inference_request_duration_us
        expr: computed_request_duration_seconds_sum * 1e6
      - record: nv_inference_queue_duration_us
        expr: computed_queue_duration_seconds_sum * 1e6
      - record: nv_inference_compute_input_duration_us
        expr: sum without (phase) (computed_compute_seconds_total{phase="input"}) * 1e6
      - record: nv_inference_compute_infer_duration_us
        expr: sum without (phase) (computed_compute_seconds_total{phase="infer"}) * 1e6
      - record: nv_inference_compute_output_duration_us
        expr: sum without (phase) (computed_compute_seconds_total{phase="output"}) * 1e6
