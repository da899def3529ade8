"""The command line. It reads options, calls one function of a lower layer, and prints.

`verbs` has a file for each verb, `group` joins them, and `terminal` has all that is drawn. `main` turns our
errors into messages and exit codes. Whatever is slow to import waits until a verb runs, so that `--help` and
completion answer at once.
"""
