"""A study as one HTML page, or as Markdown.

`effects` estimates how much each knob matters, and `trade_off` sets cost against time. `charts` draws those
and the trials on a `canvas`, which holds shapes and no markup. `page` passes them to the template, which
escapes all text, and drops detail until the file is small enough to mail. The page has no script and
fetches nothing. `time_spent` has the part on the budget and its findings. `markdown` is the short form.
"""
