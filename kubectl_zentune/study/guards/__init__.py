"""Lets only those trials count that keep the user's guards, and `--max-slowdown`.

`checks` reads a metric from the runs, on both sides at the same work and with its noise. From that, `rulings`
says whether a trial or a winner has broken a guard. `reach` says which metrics a running trial has yet to
give, and `wording` has what people are told.
"""
