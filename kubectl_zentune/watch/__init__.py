"""Tunes every job that matches a rule, for as long as it is left running.

`job_tracker` follows the cluster's jobs, `rules` judges each, and `queue` decides whose turn it is, by the
times from `estimates` and the cluster's spare capacity. `watcher` ties them together on one thread, to which
the others post calls through the `context`. Each study runs in a `study_thread` and reports to its
`supervisor`. Its `outcome` goes into the `state` on disk and out as `job_events`, so that a restart loses and
repeats nothing.
"""
