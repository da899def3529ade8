"""Decides which of the waiting studies start next.

`study_queue` holds the studies that wait or run, each with a time that finished trials of like jobs correct.
`ordering` is one scheduling pass, with no request and no thread of its own: it keeps to the concurrency
limits, reserves capacity for the first study that does not fit, and backfills with those that do not delay
it.
"""
