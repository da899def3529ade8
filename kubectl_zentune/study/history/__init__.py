"""Starts a study from the earlier studies of the same job, and ends its search if their winner still leads.

`choosing` says which. `finding` looks through the state folder for studies whose job has the same
`traits`, and `named` opens the one of `--from`. `lessons` boils each down to its winner, a rival and its
plan, which the new study stores. `fitting` says how far one suits the new plan, and `guide` tells the loop
what to run. No old run is kept, so the winner and the verdict come from the study's own runs.
"""
