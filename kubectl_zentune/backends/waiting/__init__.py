"""Holds each trial back until all of its pods fit, so that none holds GPUs while the rest are pending.

`backend` wraps another backend, and passes a trial on only when `capacity_monitor` lets it go. The monitor
keeps a `capacity` ledger current through informers, and answers the waiting trials, oldest first: go, wait,
or never. One monitor serves all studies of a process, so that two of them never count on the same GPU.
"""
