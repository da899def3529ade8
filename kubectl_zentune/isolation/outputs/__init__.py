"""Sends what a trial would write on a shared volume to an empty folder of its own.

`paths` finds each path in a container's arguments, variables, redirects and config files.
`path_roles` tells from the option's name whether it is read or written, and `checkpoints` decides for the
folders that may be both. `redirect` then rewrites the written ones. A wrong guess does no harm to a read-only
volume: the trial fails instead.
"""
