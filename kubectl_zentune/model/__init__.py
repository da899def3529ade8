"""The words that all layers share, as plain values that import nothing else of ours.

A `plan` names the `knob`s to vary, the `expressions` that constrain and guard them, and the `objective`.
A study reports `events` as it runs, and leaves a record of each `trial` and a `result`. Several of these
dataclasses are stored with a study, so their fields keep their names. `errors` has the failures that users
see, and `metric` what a name means. The rest are small helpers for jobs, units and text.
"""
