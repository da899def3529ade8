"""Follows training through a log's step and epoch counters, for programs that the probe cannot see into.

`line_forms` says what a line's template holds: a counter, a loss, or the sign of an evaluation, a checkpoint
or a skipped step. `counter` adds up one counter over its epochs. `reader` picks the counter that is the
training's, among set-up bars and validation, and sends the same events as the probe.
"""
