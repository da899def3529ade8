"""Decides whether the search's winner is a gain over the whole job.

`comparison` sorts the runs that bear on one winner, and holds their whole-job times against each other with
the test in `study/significance.py`. `evidence` says what was and was not seen.
"""
