"""Runs a study: the baseline, the search, confirmation, and the verdict.

`lifecycle` is the one way in, for `tune`, `profile`, `watch` and the Python API. It prepares a new study from
a `request` or resumes a stored one, and hands it to the `loop`. The loop asks `phases` which kind of trial
comes next, and `trials/` runs it. After the baseline, `second_stage` completes the plan. `confirmation/`
picks the fresh runs that confirm a winner, and judges them. The loop is given its backend and its `clock`, so
that tests and benchmarks drive it in simulated time. `cheapest` has what a study of cost adds to the loop.
`guards/` says which trials keep the user's conditions, and how far a trial must run to show that.
"""
