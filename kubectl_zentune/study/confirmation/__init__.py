"""Decides whether the search's winner is a gain over the whole job.

`candidates` picks the winner, and the next best when one falls. `verdict` says which fresh run comes next
and judges them, with the t test in `significance`. What it compares comes from `whole_job`: start-up plus all
of the work, at the pace that lasted in the run that `long_run` plans. `evidence` says what was and was not
seen. All are functions of the plan and the stored trials, so a resumed study decides as it would have.
"""
