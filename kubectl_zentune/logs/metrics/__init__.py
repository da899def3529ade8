"""Where a log line holds a metric.

Three modules find values: `fields` those with a label or a unit, `tables` those under a header, and
`user_regex` those that the user's pattern matches. All work on a line's template and give positions. A name
may match several labels, such as `loss` and `lm loss`; the reader keeps the closest.
"""
