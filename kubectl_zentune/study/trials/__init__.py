"""One trial, from its point to its stored result.

`running` stores the manifest that the `builder` makes, gives it to the backend, and passes the events to a
`live` trial, which measures. Whenever there is news, `stopping` decides whether the trial goes on.
`knob_reach` checks that the program got its settings, and `retries` says whether a failure gets another
attempt. `held_writes` counts what the fence held back, and tells when a program cannot go on for it.
The `observer` hears of it all.
"""
