"""The plugin's own process.

`environment` is what the programs that it starts inherit, and `time_limit` bounds work on input that we do
not trust.
"""
