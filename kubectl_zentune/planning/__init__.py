"""Decides what a study will do, and refuses what could not work, before anything runs.

`planner` makes the plan from a job and its settings, with `presets` for a job that names no knobs.
`knob_checks` and `space_checks` build trials and points that never run, to find faults early. `advice`
gathers the warnings, and `cost` says what a study may take. `patches` and `hooks` are the user's own changes
to a job.
"""
