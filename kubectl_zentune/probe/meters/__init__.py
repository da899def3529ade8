"""Meters report, and know no framework.

`progress` and `gauges` listen to the loop's steps, and `settings` to its surveys; adapters give the latter
two their readers. Two run by the clock, in `threads`: `heartbeat` sends what `cgroup` reads of the container,
and `sampler` adds up where the time goes, by what `stacks` makes of each look at the training thread.
`length` watches the loops around an update, whose source `exits` and `expressions` read. `output` sees to it
that printed lines are not held back.
"""
