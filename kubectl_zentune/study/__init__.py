"""Runs a study: the baseline, the search, confirmation, and the verdict.

`lifecycle` is the one way in, for `tune`, `profile`, `watch` and the Python API. It prepares a new study from
a `request` or resumes a stored one, and hands it to the `loop`. The loop is given its backend and its
`clock`, so that tests and benchmarks drive it in simulated time.

Every decision is a function of one read model. `runs` says what the finished runs mean for the whole job, and
`ranking` adds what later runs have shown of them. From that, `phases` orders the next run, `goals` says how
far it goes, `trials/` runs it, `soundness` and `guards/` rule on it, and `verdict` gives the answer.
`sameness` holds presets to the same training, and takes a knob that changes it out of the search. `trimming`
takes idle changes out of a winner. After the baseline, `second_stage` completes the plan, and `forecast` says
what the rest will cost. `searching` asks for each point: first `history/`, then `guided`, which reads the
profile through `levers/`, and then Optuna. They and `cheapest` may end a search early.
"""
