"""Work over time, from the steps that the probe or the log counts.

`clock` keeps one source's steps against the time, and takes its window as `steady/` does for a printed speed.
`agreement` holds a printed speed against it. `step_size` says how much work a step holds, so that two runs
compare for the same work. `lasting` says what pace a long run kept up.
"""
