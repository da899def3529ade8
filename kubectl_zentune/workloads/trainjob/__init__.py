"""Kubeflow Trainer's TrainJob, whose pod templates are in a runtime that a trial must not change.

`resolved` merges the job with its `runtime` into the pods that Trainer would make, and `ml_policy` adds
the variables that it would set. The core edits those pods as it does any others. The difference is then
written back: the command and variables into `spec.trainer` (`trainer`), and the rest as `overrides`, in the
form that the cluster's release takes. `isolation` refuses or reports what neither can reach.
`workload` is the adapter that joins these.
"""
