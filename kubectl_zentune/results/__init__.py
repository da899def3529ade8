"""What is made from a stored study, finished or not.

`result` reads the study once and words its verdict, figures and diff, so that the terminal, the JSON result
and the pages of `report/` all say the same. `export` decides whether a winner may be used and whether it fits
a file. `job_file` writes values into the user's manifest, and replaces that file in one step.
"""
