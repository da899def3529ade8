"""Log lines to numbers, to progress and to causes of failure.

`reader.LogReader` takes one replica's log in chunks, as it arrives, and reads it in one pass. `lines` cuts
the chunks into lines. Logs reach gigabytes, so each line's `template` (the line with its digits set to 0) is
parsed once, into one of the `plans`, and every later line of that template is read by slicing. A plan has the
values that `metrics/` finds and `numbers` converts, the numbers that `counters/` watches, and whether the
line is one for `failures/`. `diagnosis` adds the exit status to those, and `survey` reads all of a job's logs
at once. `benchmarks/log_reading.py` measures the speed.
"""
