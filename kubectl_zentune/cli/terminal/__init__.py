"""What people read in a terminal: the plan, the trials as they run, and the summary.

Results go to standard output and all else to standard error, both through `output`, which makes a log's text
safe to show. `live_area` redraws a few lines on a terminal; anywhere else, lines are only added.
"""
