"""How long a trial will take: a first guess, corrected for each group of like jobs."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass

DEFAULT_GUESS = 600.0  # seconds a trial, for a job that has not run to its end
_MEMORY = 20  # trials; older ones fade, since jobs and clusters change


@dataclass(frozen=True)
class Correction:
    """The mean logarithm of real time over guessed time."""

    trials: int = 0
    log_ratio: float = 0.0

    def after(self, guess: float, seconds: float) -> Correction:
        """With one more trial that finished normally. A crash says nothing about a trial's length."""
        trials = min(self.trials + 1, _MEMORY)
        ratio = math.log(max(seconds, 0.01) / guess)
        return Correction(trials, self.log_ratio + (ratio - self.log_ratio) / trials)

    def of(self, guess: float) -> float:
        return guess * math.exp(self.log_ratio)


def time_to_finish(running: Iterable[float], waiting: Iterable[float], slots: int | None) -> float:
    """When the last ends, if each waiting length takes the next free slot, the longest first."""
    ends = sorted(running)
    for seconds in sorted(waiting, reverse=True):
        start = heapq.heappop(ends) if slots is not None and len(ends) >= slots else 0.0
        heapq.heappush(ends, start + seconds)
    return max(ends, default=0.0)
