"""Turns what is seen of a trial into named numbers, and one of them into the trial's value.

Sources emit named samples: the log while the trial runs, and the run time or a hook at its end.
`measurements` keeps the latest of each name, and a whole `series` for the objective, which `reduce` or
`steady` makes one value of. `objectives` says which name is the objective, and `soundness` whether a fast run
did the job's work.
"""
