"""Actions change the program, each only in a trial that orders it. Every change gets an `answer`.

`arguments` changes what one line passes to a call, for the training `loader` and for any other of the
program's `calls`. With `switches`, these are the `--code` knobs.
`bring_forward` has a Trainer evaluate and save early, for the long run. `files` sends writes to scratch.
`comparing` makes the first updates of two runs comparable; what it reports is its answer.
"""
