"""Picks knobs for a job that names none.

`job_traits` gathers what can be known before a run: the command, the resources, the log and the script.
`catalog` is the table of presets, one for each framework: when it applies, which settings it tunes, and why.
`values` works out the values to try from the traits. `picking` applies the table, and keeps a knob only if
the job can really be edited there. A preset never adds a flag that the program may not know, and never
changes the global batch, the precision or the learning rate.
"""
