"""The ways in which a framework's speed settings are described.

Each class is a `SpeedSetting` (see `base`): given a job's traits, it offers places and the values to try
there, tied so that the framework refuses no point. `ladder` is one key with values from slow to fast, `batch`
the split of an update into passes, `layout` the same under a global batch and model parallelism, and `loader`
the data loader. An offer says what it is about, whether it needs more memory, and whether it keeps the maths.
"""
