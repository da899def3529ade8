"""Finds where a knob takes effect in a job, and writes a value there.

Each kind of knob is one object in the table of `kinds`, with `locate`, `apply` and the few properties that
other packages need, so nothing else asks which kind a knob is. `base` has that interface, and what a kind
may ask of a job. `variables` and `arguments` edit the training command. `keys` edits the files that
`config_files` finds. A field edits the manifest: its size (`sizing`), its `resources`, or any of its
`field_paths`. `code` edits nothing, and `probe_settings` has the probe set it. `program_view` reports
what the program is given today, and `roles` what a knob does to a job.
"""
