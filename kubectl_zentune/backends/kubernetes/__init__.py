"""Runs trials as jobs in a Kubernetes cluster.

`backend` first has `preflight` check rights and dry-run a trial, then gives each attempt a thread (`trial`)
that submits the job, follows it (`supervision`) and deletes it (`removal`). With `wait_resources`, it first
waits for `capacity_monitor`, which answers all studies of a process. What these parts share is in
`context`. They do not poll: `namespace_cache` gives each trial its view, from watches that all studies share.
`training` decides when a trial began and ended from its containers, each followed and timed by a
`replica`. `log_index` records where each saved log stands, so that a resumed study can adopt a running
job. `diagnosis` explains what went wrong.
"""
