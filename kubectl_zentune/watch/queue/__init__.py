"""Decides which of the waiting studies start next.

`study_queue` holds the studies that wait or run, each with a time from `estimates`, which finished trials of
like jobs correct. `starting` looks at the cluster's spare capacity, drops what could never fit, and hands the
rest to `ordering`. That is one scheduling pass, with no request and no thread of its own: it keeps to the
concurrency limits, reserves capacity for the first study that does not fit, and backfills with those that do
not delay it.
"""
