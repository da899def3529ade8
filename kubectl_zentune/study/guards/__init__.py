"""Lets only those trials count that keep the user's guards, and `--max-slowdown`.

`checks` reads a guard's metric from stored runs, on both sides at the same work and with its noise. From
that, `rulings` says whether a trial or a winner has broken it. Where it cannot tell, `catching_up` runs the
unchanged job again. `reach` keeps a trial running until its metrics have come, and `wording` has what people
are told. Stored trials never change, so one that later runs show to be bad is marked as it is read.
"""
