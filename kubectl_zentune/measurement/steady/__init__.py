"""The `steady` reduction: a metric's level after warm-up, from as short a window as will do.

`totals` turns readings into running totals of work and time, so that the level is total work over total time
and stalls count. It also undoes running averages, and prefers a progress bar's counter to its smoothed rate.
`span` picks the part of those totals that comes after the warm-up and covers whole periods of a stall, and
estimates its standard error and drift from batch means. `window.SteadyWindow` is what a trial feeds. It
decides when the level is known, or clearly worse than the best, so that the trial can end.
"""
