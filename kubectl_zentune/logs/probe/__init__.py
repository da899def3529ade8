"""Reads the probe's reports, which travel as marked lines in a container's log.

`records` cuts those lines out, which gives back the program's own bytes. `ordering` drops the repeats of
one-off records. `reader` turns records into events: progress, milestones, named samples, the program's
settings and the probe's own errors.
"""
