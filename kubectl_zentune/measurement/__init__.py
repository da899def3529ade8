"""Turns what is seen of a trial into named numbers, and one of them into the trial's value.

Sources emit named samples and progress: the probe and the log while the trial runs, and the run time or a
hook at its end. `measurements` keeps the latest of each name, a whole `series` for the objective, and a clock
for each source of steps. `speed` makes one value of those, with `steady/` for a series and `pace/` for the
clocks, and `timings` has what else the clocks know. `objectives` says which name is the objective. `health`
follows losses, skipped steps and memory. `curves` follows the metrics that guards name, and `same_work` reads
two such curves at the same work. `same_training` compares two runs' samples, gradients and work.
`budget` adds up where each rank's time goes, and `findings` makes a profile of the baseline's.
"""
