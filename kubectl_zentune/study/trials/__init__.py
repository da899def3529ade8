"""One trial, from its point to its stored result.

`running` has `submitting` store the manifest that the `builder` makes, with its `deadlines`, gives that to
the backend, and follows its events for the `observer`. It ends the trial once its speed is known or
`early_stopping` finds it slower; `scoring` gives a value to one that ends by itself. `judging` and
`knob_reach` say whether that value counts, and `retries` whether a failure gets another attempt.
`time_limits` acts when no event comes: it gives the `notices`, and ends a trial that is overdue.
"""
