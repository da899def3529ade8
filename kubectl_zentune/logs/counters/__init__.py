"""Follows training through a log's counters, for programs that the probe cannot see into.

`line_forms` lists the whole numbers in a line's template that could count steps, and says whether the line
shows a loss, an evaluation, a checkpoint or a skipped step. `counter` watches one such number: it is a
counter if it rises in steady strides, and is added up over its epochs. `reader` picks the counter that is the
training's, among set-up bars and validation, and sends the same events as the probe.
"""
