"""Reads the probe's reports, which travel as marked lines in a container's log.

`records` cuts those lines out, which gives back the program's own bytes. `reader` turns them into events:
progress, milestones, named samples and the program's settings. `length` works out how many steps a run has
where no Trainer says so.
"""
