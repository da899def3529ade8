"""A trial's readings as running totals, which can be thinned without losing any work or time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import Objective

Floats = NDArray[np.float64]

MOST_ROWS = 512
AGREEMENT = 1.25  # two ways to the same speed agree within this factor
BURST = 0.1  # seconds; lines this close with no counter may be those of several ranks for one step
BAR_TICK = 1.0  # a progress bar's clock counts whole seconds


class _Row(NamedTuple):
    readings: float = 0.0  # those of several ranks for one step are one
    moments: float = 0.0  # readings that are surely of different steps
    work: float = 0.0  # steps, or readings where there is no counter
    printed: float = 0.0  # cost, if each reading covers the steps since the one before
    averaged: float = 0.0  # cost, if each reading covers all steps so far
    at: float = 0.0
    bar: float = 0.0  # a progress bar's clock, over all its epochs


@dataclass(frozen=True)
class Track:
    """Running totals from the first reading on. Cost is time, in the metric's unit, for a speed."""

    count: Floats
    work: Floats
    cost: Floats
    seconds: Floats
    clock_error: float = 0.0  # how far rounding may have moved a total of `cost`
    is_clocked: bool = False  # whether `cost` is wall time, and so holds every stall

    @property
    def costs(self) -> Floats:
        return np.diff(self.cost) / np.diff(self.work)

    def level(self, start: int, end: int) -> float:
        return float((self.cost[end] - self.cost[start]) / (self.work[end] - self.work[start]))

    def levels(self, edges: NDArray[np.int_]) -> Floats:
        return np.diff(self.cost[edges]) / np.diff(self.work[edges])


class Totals(Protocol):
    """What a window is taken from."""

    @property
    def count(self) -> int: ...

    def track(self) -> Track: ...

    def value(self, cost: float) -> float: ...

    def rounding(self, cost: float) -> float: ...


class RunningTotals:
    def __init__(self, objective: Objective) -> None:
        self._is_rate = objective.kind == "rate"
        self._is_time = objective.kind in ("rate", "step-time")
        self._is_average = meaning_of(objective.name).is_average
        self._rows: list[_Row] = []
        self._stride = 1
        self._before = self.head = _Row()
        self._last: Reading | None = None
        self._ranks = 0  # readings merged into the head
        self._advance = 1.0
        self._averaged_steps = self._epoch_cost = 0.0
        self._epochs = 0
        self._bar_clock = self._redrawn = 0.0  # in this epoch: at the last step, and at its last redraw
        self._moments, self._moment_at = 0, -math.inf
        self._last_digit = 1.0
        self.last_cost = 0.0

    @property
    def count(self) -> int:
        return int(self.head.readings)

    def add(self, at: float, reading: Reading) -> None:
        cost = 1 / reading.value if self._is_rate else reading.value
        if self.head.readings < 64:
            exponent = Decimal(repr(float(reading.value))).normalize().as_tuple().exponent
            self._last_digit = min(self._last_digit, 10.0 ** int(exponent))
        if self._repeats_a_step(at, reading):
            if reading.elapsed is None:
                self._ranks += 1
                self._set_head(
                    self.last_cost + (cost - self.last_cost) / self._ranks, self.head.at, self.head.bar
                )
            else:
                self._redrawn = max(self._redrawn, _bar_clock(reading, cost))
            return
        self._keep_head()
        last, step = self._last, reading.step
        restarted = last is not None and step is not None and last.step is not None and step < last.step
        if restarted:
            self._epochs += 1
            self._epoch_cost = self.head.averaged
            self._advance = self._averaged_steps = max(step or 1, 1)
        else:
            if step is not None and (last is None or last.step is not None):
                last_step = (last.step or 0) if last else 0
                if step > last_step:
                    self._advance = step - last_step
            self._averaged_steps += self._advance
        bar = self.head.bar
        if reading.elapsed is not None:
            clock = _bar_clock(reading, cost)
            if restarted or reading.elapsed < ((last.elapsed or 0.0) if last else 0.0):
                # The last epoch's bar was drawn again after its validation.
                bar += max(self._redrawn - self._bar_clock + clock, at - self.head.at)
            else:
                bar += max(clock - self._bar_clock, 0.0)
                clock = max(clock, self._bar_clock)
            self._bar_clock = self._redrawn = clock
        if at - self._moment_at >= BURST or (last is not None and step != last.step):
            self._moments, self._moment_at = self._moments + 1, at
        self._before, self._last, self._ranks = self.head, reading, 1
        self._set_head(cost, at, bar)

    def _set_head(self, cost: float, at: float, bar: float) -> None:
        before, self.last_cost = self._before, cost
        averaged = self._epoch_cost + self._averaged_steps * cost
        printed = before.printed + self._advance * cost
        work = before.work + self._advance
        self.head = _Row(before.readings + 1, self._moments, work, printed, averaged, at, bar)

    def _repeats_a_step(self, at: float, reading: Reading) -> bool:
        """Another rank's line for a step, or a redraw; but a counter that seldom moves counts epochs."""
        last = self._last
        if last is None or last.step is None or reading.step is None:
            return False
        if not last.step / 2 < reading.step <= last.step and reading.step != last.step:
            return False
        if reading.elapsed is not None:
            return reading.elapsed >= (last.elapsed or 0.0) - BAR_TICK
        return (
            at - self.head.at <= 0.5 * (self.head.at - self._before.at)
            and self._ranks < 1024
            and (self.head.readings > 1 or at - self.head.at < 0.02)
        )

    def _keep_head(self) -> None:
        if self.head.readings and (self.head.readings - 1) % self._stride == 0:
            self._rows.append(self.head)
        if len(self._rows) > MOST_ROWS:
            self._rows, self._stride = self._rows[::2], 2 * self._stride

    def value(self, cost: float) -> float:
        return 1 / cost if self._is_rate else cost

    def rounding(self, cost: float) -> float:
        """The standard error that the log's last digit gives a reading of this cost."""
        return self._last_digit * (cost**2 if self._is_rate else 1) / 12**0.5

    def track(self) -> Track:
        """The truest account of the cost that the readings allow."""
        _, count, work, printed, averaged, at, bar = np.array([*self._rows, self.head]).T
        seconds = at[0] + np.maximum(at - at[0], bar - bar[0])
        plain = Track(count, work, printed, seconds)
        if len(count) < 3 or not self._is_time:
            return plain
        clocked = self._by_bar(plain, at, bar)
        if clocked:
            return clocked
        undone = Track(count, work, averaged, seconds, self.rounding(self.last_cost) * self._averaged_steps)
        is_average = (self._is_average and _may_be_averaged(undone)) or _looks_averaged(plain, undone)
        return undone if is_average and undone.level(len(count) // 2, -1) > 0 else plain

    def _by_bar(self, plain: Track, at: Floats, bar: Floats) -> Track | None:
        """A bar's own rate is smoothed and rounded, but its counter and clock tell the truth."""
        last = self._last
        ticks = np.flatnonzero(np.diff(bar, prepend=-1) > 0)
        if last is None or not last.elapsed or not last.step or len(ticks) < 4:
            return None
        by_bar = Track(plain.count[ticks], plain.work[ticks], bar[ticks], plain.seconds[ticks], 0.4, True)
        late = by_bar.costs[len(ticks) // 2 :]
        printed = float(np.median(plain.costs[len(bar) // 2 :]))
        matches = [
            (self.last_cost, last.elapsed / last.step),
            (printed, late.mean()),
            (printed, np.median(late)),
        ]
        if not any(shown / AGREEMENT < clocked < shown * AGREEMENT for shown, clocked in matches):
            return None  # some other number on the bar's line
        by_arrival = Track(plain.count, plain.work, at, plain.seconds, is_clocked=True)
        in_step = np.ptp(at - bar) <= BAR_TICK * (1.2 + self._epochs)
        is_live = np.quantile(by_arrival.costs, 0.25) > 0.5 * np.median(by_bar.costs)
        return by_arrival if in_step and is_live else by_bar


def _bar_clock(reading: Reading, cost: float) -> float:
    """A bar's clock counts whole seconds. Where its rate is the epoch's average, that gives the fraction."""
    whole = reading.elapsed or 0.0
    exact = (reading.step or 0) * cost
    return exact if whole <= exact < whole + BAR_TICK else whole


def _may_be_averaged(undone: Track) -> bool:
    """An `avg` may cover only the last few steps. Undoing it as a running average then gives wild values."""
    late = slice(len(undone.work) // 2, None)
    costs = undone.costs[late]
    usual = np.median(costs)
    return bool(
        np.median(np.abs(costs - usual) - 2 * undone.clock_error / np.diff(undone.work)[late]) < 0.2 * usual
    )


def _looks_averaged(plain: Track, undone: Track) -> bool:
    """A running average creeps toward the level as 1/n, and is flat once that is undone."""
    last = len(plain.work) - 1
    edges = np.unique(np.geomspace(max(1, last / 8), last + 1, 5).round().astype(int) - 1)
    if len(edges) < 4:
        return False
    shown, true = plain.levels(edges), undone.levels(edges)
    moves = np.diff(shown)
    return bool((all(moves < 0) or all(moves > 0)) and np.ptp(true) < 0.4 * np.ptp(shown))
