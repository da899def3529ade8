"""Log lines to numbers and to causes of failure.

`reader.LogReader` takes one replica's log in chunks, as it arrives, and keeps only its last lines. `lines`
cuts the chunks into lines, `metrics/` finds the values in them, `numbers` converts those, and `failures/`
follows the errors, and `counters/` the steps. `survey` does the same for all of a job's logs at once. Logs
reach gigabytes, so the reader parses each line *template* (the line with its digits set to 0) once, and reads
every later line of that template by slicing. `benchmarks/log_reading.py` measures that path.
"""
