"""Hides a job's kind from the rest of the product. Nothing here does I/O.

`base.Workload` is a generic core over pod templates: it clones a job, sets knobs and edits its pods, and
`trials` builds a trial with it. A kind is an adapter that gives its paths and conditions as data, and says
where its templates are and what its controller does, as `pytorchjob` and `trainjob/` do; `kinds` lists them.
What only some kinds can do is an optional interface in `abilities`, and `mpi` serves those with an mpirun.
`metadata` and `kueue` take back what tools and the queue wrote into a live job.
No other package names a kind's fields or labels.
"""
