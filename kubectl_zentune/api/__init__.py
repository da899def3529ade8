"""ZenithTune's Python names, so that its users' scripts keep working.

`tuner` and `scheduler` are thin faces over the code behind `tune` and `watch`. `job` and `command_builder`
are what a script's hooks edit a job with, and `hooks` checks those functions and fits them to the study.
`annotation_hooks` are the two that a script gets ready-made.
"""
