"""What a run's budget of time says about each knob.

`costs` reads a budget as the kinds of time that a knob can act on. `rungs` groups the knobs that move
together into levers, and says which of their values a run gives grounds for. `memory` says whether they fit.
`credit` tells from two budgets that a change has earned its place, which spares a run.
"""
