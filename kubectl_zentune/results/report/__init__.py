"""A study as one HTML page, or as Markdown.

`effects` estimates how much each knob matters. `charts` draws that and the trials on a `canvas`, which holds
shapes and no markup. `page` passes them to the template, which escapes all text, and drops detail until the
file is small enough to mail. The page has no script and fetches nothing. `markdown` is the short form.
"""
