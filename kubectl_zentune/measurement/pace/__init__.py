"""Work over time, from the steps that the probe or the log counts.

`clock` keeps one source's steps against the time, as a track for `steady/`. `step_size` says how much work a
step holds, so that two runs compare for the same work. `lasting` says what pace a long run kept up.
"""
