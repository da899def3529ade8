"""Runs a study: the baseline, the search, confirmation, and the verdict.

`lifecycle` is the one way in, for `tune`, `watch` and the Python API. It prepares a new study from a
`request` or resumes a stored one, and hands it to the `loop`. The loop asks `phases` which kind of trial
comes next, and `running` builds that trial, gives it to the backend, and follows its events until
`early_stopping` or `scoring` has a result. `judging` ends a long run, and says whether a result counts.
`confirmation/` picks the fresh runs that confirm a winner, and judges them. The loop is given its backend and
its `clock`, so that tests and benchmarks drive it in simulated time.
"""
