"""What we know of each training framework, in a file of its own.

A file holds a `Framework` (see `base`): how to recognise it, how its command line overrides a key of its
config, and its speed settings, described with the classes of `settings/`. `table` lists the frameworks and
says which of them a program uses. `traits` is the job as a setting sees it: the manifest's values, and after
the baseline the probe's. Nothing here edits a job; `planning/presets/` turns the settings' offers into knobs.
`meanings` tells the search what any knob is for, by its name and values.
"""
