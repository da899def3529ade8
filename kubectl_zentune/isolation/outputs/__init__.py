"""Gives a trial an empty folder in place of each output that its manifest names.

The probe catches what Python writes, whatever its name. This is for what it cannot do: a trial must not find
the job's checkpoints, and the shell and compilers write past it. `paths` finds each path in a container's
arguments, variables, redirects and config files, and tells from its name whether it is written.
`redirect` rewrites those. What is missed here costs a start at most.
"""
