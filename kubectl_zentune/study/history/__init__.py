"""Starts a study from the earlier studies of the same job, and ends its search if their winner still leads.

`choosing` says which: the one of `--from`, or those that `finding` sees in the state folder, whose job has
the same `traits`. `lessons` boils each down to its winner, a rival and its plan, which the new study stores.
`fitting` says how far one suits the new plan, and `guide` tells the loop what to run. No old run is kept, so
the winner and the verdict come from the study's own runs.
"""
