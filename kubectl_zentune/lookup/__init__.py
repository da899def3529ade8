"""Reads the job to be tuned, and the objects that it refers to, from a file or a cluster.

A `Workload` does no I/O: it only lists the objects that it wants. `references` finds those among the
file's documents or fetches them, and asks again, since one object may name others. `live_job` fetches a job
by its name, and reads its logs. `given_files` lets a bare config file stand in for the job's own.
Nothing here writes to the cluster.
"""
