"""Tunes every job that matches a rule, for as long as it is left running.

`job_tracker` follows the cluster's jobs, `rules` judges each, and `queue` decides whose turn it is, by the
times from `estimates`. `starting` offers it the cluster's spare capacity, and drops what could never fit.
`watcher` ties them together on one thread. Each study runs in a `study_thread` and sends `messages` to the
`supervisor`, which keeps the `state` on disk and posts `job_events`, so that a restart loses and repeats
nothing.
"""
