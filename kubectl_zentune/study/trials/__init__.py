"""One trial, from its point to its stored result.

`running` has the `builder` make its manifest, with its `deadlines`, gives that to the backend, and follows
its events for the `observer`. It ends the trial once its speed is known or `early_stopping` finds it slower;
`scoring` gives a value to one that ends by itself. `judging` and `knob_reach` say whether that value counts,
and `notices` what to tell of a trial that takes its time.
"""
