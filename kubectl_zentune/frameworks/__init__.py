"""What we know of each training framework, in a file of its own.

A file holds one `Framework` (see `base`): how to recognise it, and how its command line overrides a key of
its config. `table` lists them, and says which of them a program uses.
"""
