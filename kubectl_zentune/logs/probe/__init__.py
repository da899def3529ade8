"""Reads the probe's reports, which travel as marked lines in a container's log.

`records` cuts those lines out, which gives back the program's own bytes. `reader` puts them in order and
turns them into events: progress, milestones, named samples, the program's settings and the probe's errors.
"""
