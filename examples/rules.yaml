# kubectl zentune watch --config rules.yaml -A
scheduler:
  max_concurrent_tuning: 5
  max_concurrent_tuning_per_namespace: 2
  timeout_per_trial: 6h

tuning_rules: # the first match wins
  # Jobs that bring their own search space, run in spare capacity.
  - job_filter:
      annotations:
        zenith-tune/optimization-config: null
    tuning_config:
      n_trials: 20
      wait_resources: true
      allow_paths: ["spec.pytorchReplicaSpecs.*.template.spec.nodeSelector"]

  # Research jobs that opt in with a label. Presets pick the knobs, and the log picks the metric.
  - job_filter:
      namespace_pattern: "research-.*"
      labels:
        zentune: auto
    tuning_config:
      auto: true
      budget: 1h
      wait_resources: true
