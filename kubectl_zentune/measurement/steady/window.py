"""The level of a metric after warm-up, and the moment at which it is known."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from kubectl_zentune.measurement.steady.span import Span, later_part, measure
from kubectl_zentune.measurement.steady.totals import RunningTotals, Totals, Track
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.objective import Objective

TOLERANCE = 0.015  # relative standard error; runs differ from each other by more than this
SLOWER = 0.10
LONG_START = 300.0  # seconds
PATIENCE = 40.0  # seconds of training after which the clock's level is taken, settled or not
PATIENT_READINGS = 12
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
# Steps against the clock hide no stall between their readings, so they need fewer.
TO_KNOW_BY_CLOCK = _LeastWindow(10.0, 250.0, 0.15)
TO_GIVE_UP = _LeastWindow(5.0, 120.0, 0.08)


@dataclass(frozen=True)
class Level:
    value: float
    error: float | None  # relative standard error
    window: tuple[float, float]


@dataclass(frozen=True)
class Look:
    """A window's level so far, and what it is good for."""

    level: Level
    is_known: bool = False
    may_give_up: bool = False

    def is_slower(self, lag: float) -> bool:
        """`lag` is the logarithm of the factor by which the trial trails the best."""
        return self.may_give_up and lag > math.log1p(SLOWER) + 3 * (self.level.error or 0.0)


class Window:
    def __init__(
        self, objective: Objective, totals: Totals, min_window: float, to_know: _LeastWindow = TO_KNOW
    ) -> None:
        self._to_know = to_know
        self.totals = totals
        self._objective = objective
        self._min_window = min_window
        self._is_time = objective.kind in ("rate", "step-time")
        self._next_look = 0.0

    def look(self) -> Look | None:
        """None until there are enough new readings."""
        count = self.totals.count
        if count < max(4, self._next_look):
            return None
        self._next_look = count + min(count // 12, 1000)  # a look costs far more than a reading
        track = self.totals.track()
        span = measure(track, self._is_time)
        look = self._judge(span)
        if look and look.is_known:
            return look
        return self._out_of_patience(track, span) or look

    def _judge(self, span: Span) -> Look | None:
        level = self._level(span)
        if level is None:
            return None
        if span.is_waiting or span.seconds < self._min_window:
            return Look(level)
        # A job that is noisy by nature is not measured for ever.
        widening = max(1.0, min(span.seconds / 30, span.readings / 20))
        tolerance = TOLERANCE * widening
        allowed_drift = (tolerance if self._is_time else TOLERANCE) / 2
        # A warm-up only ever makes a job look slower, so a cost that falls gets less benefit of the doubt.
        if -span.drift > max(allowed_drift, min(span.drift_error, 4 * allowed_drift)):
            return Look(level)
        is_flat = span.drift <= max(allowed_drift, 2 * span.drift_error)
        is_known = self._to_know.is_met(span) and is_flat and span.error <= tolerance
        return Look(level, is_known, TO_GIVE_UP.is_met(span) and math.isfinite(span.error))

    def _out_of_patience(self, track: Track, span: Span) -> Look | None:
        """On a busy machine the clock never settles. Its error is stored, and confirmation allows for it."""
        if not track.is_clocked or self.totals.count < PATIENT_READINGS:
            return None
        later = later_part(track)
        least = max(PATIENCE * 2 / 3, self._min_window, TO_KNOW.share * min(later.window[0], LONG_START))
        if -later.drift > max(0.05, 2 * later.drift_error):
            least *= 6  # it is still warming up
        if later.seconds < least:
            return None
        level = self._level(span if span.seconds >= max(later.seconds / 2, self._min_window) else later)
        return Look(level, is_known=True) if level else None

    def final(self) -> Level | None:
        """The best reading of a run that has ended."""
        return self._level(measure(self.totals.track(), self._is_time)) if self.totals.count > 1 else None

    def _level(self, span: Span) -> Level | None:
        if self._is_time and span.cost <= 0:
            return None  # rounding has swallowed the steps of so short a span
        # Noise averages rounding away; only a value that never moves keeps all of it.
        rounding = self.totals.rounding(span.cost) / abs(span.cost) if span.is_constant and span.cost else 0
        error = math.hypot(span.error, min(rounding, 0.03))
        value = float(f"{self.totals.value(span.cost):.10g}")
        return Level(value, error if np.isfinite(error) else None, span.window)


class SteadyWindow(Window):
    """Of a printed metric."""

    totals: RunningTotals

    def __init__(self, objective: Objective, min_window: float = 0.0) -> None:
        super().__init__(objective, RunningTotals(objective), min_window)
        self._rank: int | None = None
        self._latest: Level | None = None

    def add(self, at: float, reading: Reading) -> None:
        if reading.rank is not None:
            # Ranks move in step, so the lowest one stands for all.
            if self._rank is not None and reading.rank > self._rank:
                return
            if self._rank is not None and reading.rank < self._rank:
                self.totals, self._next_look = RunningTotals(self._objective), 0.0
            self._rank = reading.rank
        # A speed of zero means "not measured yet".
        if abs(reading.value) < LARGEST and (not self._is_time or reading.value > 1 / LARGEST):
            self.totals.add(at, reading)
        elif self.totals.count:
            return
        self._latest = Level(reading.value, None, (at, at))

    def final(self) -> Level | None:
        return super().final() or self._latest
