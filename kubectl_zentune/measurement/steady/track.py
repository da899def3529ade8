"""A run as running totals, which can be thinned without losing any work or time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.int_]

MOST_ROWS = 512  # bounds the memory of a track, and the time that a look at it takes
BURST_FACTOR = 20.0  # work that is heard of this many times faster than the run's mean had only been held up
STALL_FACTOR = 2.0  # a row that costs this many times the usual is beyond any noise
STALL_SHARE = 0.01  # of a track's cost; what costs less is averaged in with the steps
RECENT_ROWS = 15  # a cost that most of this many last rows have is the job's new level, and no stall
LONG_STALL = 0.5  # of the longest; shorter ones are hiccups, which mark no period


@dataclass(frozen=True)
class Track:
    work: Floats  # steps, or a printed metric's readings
    cost: Floats  # for a speed it is time, in the metric's own unit
    seconds: Floats  # when each row was heard of

    def __len__(self) -> int:
        return len(self.work)

    def __getitem__(self, rows: slice | Indexes) -> Track:
        return Track(self.work[rows], self.cost[rows], self.seconds[rows])

    @property
    def costs(self) -> Floats:
        """Of a unit of work, from each row to the next."""
        return np.diff(self.cost) / np.diff(self.work)

    @property
    def mean_cost(self) -> float:
        return float((self.cost[-1] - self.cost[0]) / (self.work[-1] - self.work[0]))

    @property
    def window(self) -> tuple[float, float]:
        return float(self.seconds[0]), float(self.seconds[-1])

    def within(self, window: tuple[float, float]) -> Track:
        """From the last row that was there as the window began, to the last one in it."""
        first, after = np.searchsorted(self.seconds, window, side="right")
        return self[max(first - 1, 0) : after]

    def burst_ends(self) -> Indexes:
        """The rows that were printed near their arrival: through a pipe, only the last of each burst."""
        is_last = np.diff(self.seconds) / np.diff(self.work) * BURST_FACTOR > self.seconds[-1] / self.work[-1]
        return np.flatnonzero(np.append(is_last, True))

    @property
    def usual_cost(self) -> float:
        costs = self.costs
        return float(max(np.median(costs), np.median(costs[-RECENT_ROWS:])))

    def stalls(self) -> Floats:
        """From each row to the next: the cost beyond the usual where that is a stall, and else zero."""
        spent, usual = np.diff(self.cost), self.usual_cost * np.diff(self.work)
        is_stall = (spent > STALL_FACTOR * usual) & (spent - usual > STALL_SHARE * spent.sum())
        return np.where(is_stall, spent - usual, 0.0)


def ends_of_long(stalls: Floats) -> Indexes:
    """The rows at which a stall of the longest kind has just ended."""
    is_long = stalls > LONG_STALL * stalls.max()
    return 1 + np.flatnonzero(is_long & ~np.append(is_long[1:], False))
