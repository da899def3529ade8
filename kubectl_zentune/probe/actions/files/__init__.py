"""Lets a program write to volumes that the kernel keeps read-only: what it changes lands in scratch.

`overlay` is the view, with scratch laid over the volumes, which all processes of a pod share. `calls` puts
Python's own file functions on that view, and `libraries` those that hand a path to native code. `resuming`
tells the host of a checkpoint that the next attempt should not find. Safety rests on none of this.
"""
