"""Which point to try next, when to stop, and which trial to confirm.

`search.Search` is what the study loop calls. It turns the trials so far into a `SearchState`
(`observations`) and hands that to an Optuna sampler (`samplers`); the default one asks `model/`. A `Domain`
is the set of points that the constraints allow, with an `Axis` for each parameter. A value has three forms:
as the user wrote it; its *code*, an index that names it exactly, so that a point is a *row* of codes; and its
*coordinate*, scaled to [0, 1], between which the model measures distances. Each choice follows from the seed
and the stored trials, so a resumed study goes on as if it had never stopped.
"""
