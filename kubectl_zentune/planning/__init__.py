"""Decides what a study will do, and refuses what could not work, before anything runs.

`planner` makes the plan from a job and its settings, with `presets` for a job that names no knobs.
`checks` has the refusals, `advice` the warnings, and `cost` says what a study may take. `knob_effects` says
what a knob changes besides speed. `patches` and `hooks` are the user's own changes to a job.
"""
