"""Reads a container's command as the shell and the launchers would, and edits it in place.

`trace` follows `command` and `args` through scripts (`shell/`), wrappers and `launchers` to the
`invocations` that they start, each with the arguments and variables that it gets. `programs` picks those
that train. Every word remembers where it is written (`source_text`), so a change to it becomes a
splice that touches no other byte. The `Editor` applies splices and traces the result again: an edit takes
effect or is refused. Nothing is run.
"""
