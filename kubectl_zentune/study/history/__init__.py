"""Starts a study from the earlier studies of the same job, and ends its search once their winner holds.

`choosing` says which. `finding` looks through the state folder for studies whose job has the same
`traits`, and `named` opens the one of `--from`. `fitting` says how far one suits the new plan.
`lessons` boils each down to the `points` that it tried, which the new study stores.
While the study runs, its `guide` has the old winner and two more old points run again, and compares the gaps
between them with the old ones. If they agree, the search ends, or goes on knowing the old points. If not, it
starts afresh. Old points reach only the search: the winner and the verdict come from the study's own runs.
"""
