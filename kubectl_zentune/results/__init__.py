"""What is made from a stored study, finished or not.

`result` reads the study once and words its verdict, figures and diff, so that the terminal, the JSON result
and the pages of `report/` all say the same. `export` decides whether a winner may be used and whether it fits
a file. It has three forms: `user_files` puts the values into the user's manifests and config files, and
replaces each in one step; `new_job` makes new objects; and `kustomize` makes a Component. Before any,
`owners_places` moves a value to where the job has it, and `code_changes` writes the probe's into the scripts.
"""
