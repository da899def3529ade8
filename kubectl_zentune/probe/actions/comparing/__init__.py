"""Makes two runs of a program comparable, and shows the host what each trains on and learns.

`seeds` and `dropout` take the chance out of the first updates, whose gradients `gradients` then folds into a
few numbers. `repeats` tells which of the rows drawn were drawn before. `start` sets them going. All of
it is over, or bounded, by the time that a speed is measured.
"""
