"""The `steady` reduction: a level after warm-up, from as short a window as will do.

A `track` has running totals of work and of its cost, so that a level is total cost over total work. It also
finds the stalls in them, and the rows that came in bursts. `window` picks the part of a track that shows its
level, and says when that is known, or clearly worse than the best, so that the trial can end.
"""
