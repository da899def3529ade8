"""Runs trials, and hides from the study loop where they run.

`base` is the seam: a backend starts, adopts, stops and removes a trial, and reports what happens to it as
events. `kubernetes` runs a trial as a job in a cluster, and `local` as processes on this machine.
`replica_log` carries a replica's output to the disk and to the study loop in the same way for both.
"""
