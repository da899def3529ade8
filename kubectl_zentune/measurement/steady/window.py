"""The level of a metric after warm-up, and the moment at which it is known."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from kubectl_zentune.measurement.steady.span import Span, measure
from kubectl_zentune.measurement.steady.totals import RunningTotals
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.objective import Objective

TOLERANCE = 0.015  # relative standard error; runs differ from each other by more than this
SLOWER = 0.10
LONG_START = 300.0  # seconds
LARGEST = 1e30  # beyond this, a number is no measurement, and sums of it overflow


@dataclass(frozen=True)
class _LeastWindow:
    """The least that a window holds. A log that prints seldom makes up in seconds for its few readings."""

    seconds: float
    readings_times_seconds: float
    share: float  # of the time before the window: where starting is dear, a longer look is cheap

    def is_met(self, span: Span) -> bool:
        enough = span.readings * span.seconds >= self.readings_times_seconds
        seconds = max(self.seconds, self.share * min(span.window[0], LONG_START))
        return enough and span.readings >= 3 and span.seconds >= seconds


TO_KNOW = _LeastWindow(10.0, 600.0, 0.15)
TO_GIVE_UP = _LeastWindow(5.0, 120.0, 0.08)


@dataclass(frozen=True)
class Level:
    value: float
    error: float | None  # relative standard error
    window: tuple[float, float]
    slower: bool = False


class SteadyWindow:
    def __init__(self, objective: Objective, min_window: float = 0.0) -> None:
        self._objective = objective
        self._min_window = min_window
        self._is_time = objective.kind in ("rate", "step-time")
        self._totals = RunningTotals(objective)
        self._rank: int | None = None
        self._latest: Level | None = None
        self._measured: float | None = None
        self._next_look = 0.0

    def add(self, at: float, reading: Reading) -> None:
        if reading.rank is not None:
            # Ranks move in step, so the lowest one stands for all.
            if self._rank is not None and reading.rank > self._rank:
                return
            if self._rank is not None and reading.rank < self._rank:
                self._totals, self._next_look = RunningTotals(self._objective), 0.0
            self._rank = reading.rank
        # A speed of zero means "not measured yet".
        if abs(reading.value) < LARGEST and (not self._is_time or reading.value > 1 / LARGEST):
            self._totals.add(at, reading)
        elif self._totals.head.readings:
            return
        self._latest = Level(reading.value, None, (at, at))

    @property
    def current(self) -> float | None:
        """The level so far, for display."""
        if self._measured is None and self._latest is not None:
            return self._latest.value
        return self._measured

    def decide(self, incumbent: float | None) -> Level | None:
        """The level, once it is known or clearly worse than `incumbent`."""
        count = self._totals.head.readings
        if count < max(4, self._next_look):
            return None
        self._next_look = count + min(count // 12, 1000)  # a look costs far more than a reading
        span = measure(self._totals.track(), self._is_time)
        level = self._level(span)
        if level is None:
            return None
        self._measured = level.value
        if span.is_waiting or span.seconds < self._min_window:
            return None
        # A job that is noisy by nature is not measured for ever.
        widening = max(1.0, min(span.seconds / 30, span.readings / 20))
        tolerance = TOLERANCE * widening
        allowed_drift = (tolerance if self._is_time else TOLERANCE) / 2
        # A warm-up only ever makes a job look slower, so a cost that falls gets less benefit of the doubt.
        if -span.drift > max(allowed_drift, min(span.drift_error, 4 * allowed_drift)):
            return None
        is_flat = span.drift <= max(allowed_drift, 2 * span.drift_error)
        if TO_KNOW.is_met(span) and is_flat and span.error <= tolerance:
            return level
        if incumbent and self._objective.is_speed and level.value > 0 and TO_GIVE_UP.is_met(span):
            lag = self._objective.loss(math.log(level.value / incumbent))
            if lag > math.log1p(SLOWER) + 3 * span.error:
                return replace(level, slower=True)
        return None

    def final(self) -> Level | None:
        """The best reading of a run that ended by itself."""
        if self._totals.head.readings < 2:
            return self._latest
        return self._level(measure(self._totals.track(), self._is_time)) or self._latest

    def _level(self, span: Span) -> Level | None:
        if self._is_time and span.cost <= 0:
            return None  # rounding has swallowed the steps of so short a span
        # Noise averages rounding away; only a value that never moves keeps all of it.
        rounding = self._totals.rounding(span.cost) / abs(span.cost) if span.is_constant and span.cost else 0
        error = math.hypot(span.error, min(rounding, 0.03))
        value = float(f"{self._totals.value(span.cost):.10g}")
        return Level(value, error if np.isfinite(error) else None, span.window)
