"""Turns one metric's samples into a value."""

import math
import statistics
from array import array
from dataclasses import replace
from decimal import Decimal

import numpy as np

from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.steady.track import MOST_ROWS, Track
from kubectl_zentune.measurement.steady.window import CLEAR, LEAST_BLOCKS, Level, Look, look_at, rounded
from kubectl_zentune.model.events import Progress, Sample
from kubectl_zentune.model.objective import Objective, Reduce
from kubectl_zentune.model.thinning import Thinned

CURVE_POINTS = 120  # enough to draw, and small enough to store with every trial
LARGEST = 1e30  # beyond this, a number is no measurement, and sums of it overflow
MOST_ROUNDING = 0.03  # a value that looks coarser than this only happens to be round
MILLISECONDS = 1000

Row = tuple[float, float, float]  # of a track


class Reducer:
    """Non-finite values are skipped, but a series that ends in one has diverged: its value is NaN."""

    def __init__(self, reduce: Reduce) -> None:
        if reduce == "steady":
            raise ValueError("'steady' needs each sample's time, so it is not a plain reduction")
        self.count = 0
        self._reduce = reduce
        self._diverged = False
        self._finite = 0
        self._so_far = 0.0
        self._kept = array("d")  # for the median alone

    def add(self, value: float) -> None:
        self.count += 1
        self._diverged = not math.isfinite(value)
        if self._diverged:
            return
        self._finite += 1
        if self._reduce == "median":
            self._kept.append(value)
        elif self._finite == 1 or self._reduce == "last":
            self._so_far = value
        elif self._reduce == "min":
            self._so_far = min(self._so_far, value)
        elif self._reduce == "max":
            self._so_far = max(self._so_far, value)
        elif self._reduce == "mean":
            self._so_far += value / self._finite - self._so_far / self._finite

    @property
    def value(self) -> float | None:
        if not self.count:
            return None
        if self._diverged:
            return math.nan
        return statistics.median(self._kept) if self._reduce == "median" else self._so_far


class Series:
    """One metric on one pod."""

    def __init__(self, objective: Objective, replica: str) -> None:
        self.objective = objective
        self.replica = replica
        self.latest = math.nan
        self.latest_at = 0.0
        self.zero_seconds = 0.0  # from the first to the last speed of zero or less, which is no measurement
        self._first_zero = math.inf
        self.may_be_a_share = False  # of a step, as the time of its loading or its forward pass is
        self.lines: WorkClock | None = None  # a steady speed's readings, as if each were a step
        self._is_speed = objective.is_speed and objective.kind != "run-time" and objective.source != "hook"
        self._reducer = Reducer("last" if self.is_steady else objective.reduce)
        self._curve: Thinned[tuple[float, float]] = Thinned(CURVE_POINTS)
        self._totals: Thinned[Row] = Thinned(MOST_ROWS)  # after each reading
        self._by_tick: Thinned[Row] = Thinned(MOST_ROWS)  # after each tick of `lines`
        self._rank: int | None = None

    @property
    def count(self) -> int:
        return self._reducer.count

    @property
    def is_steady(self) -> bool:
        return self.objective.reduce == "steady"

    @property
    def curve(self) -> list[tuple[float, float]]:
        return self._curve.items

    def add(self, sample: Sample) -> None:
        value = sample.reading.value
        if self._is_speed and value <= 0:
            self._first_zero = min(self._first_zero, sample.at)
            self.zero_seconds = sample.at - self._first_zero
            return
        self.latest, self.latest_at = value, sample.at
        self._reducer.add(value)
        if math.isfinite(value):
            self._curve.add((round(sample.at, 3), value))
        least = 1 / LARGEST if self.objective.kind in ("rate", "step-time") else -LARGEST
        if self.is_steady and least < value < LARGEST:
            self._add_to_track(sample)

    def _add_to_track(self, sample: Sample) -> None:
        rank, value = sample.reading.rank, sample.reading.value
        if self._rank is None:
            self._rank = rank
        if rank not in (None, self._rank):
            return  # ranks move in step, so the first to print stands for all
        count, cost, at = self._totals.latest if self._totals.count else (0, 0.0, sample.at)
        cost += 1 / value if self.objective.kind == "rate" else value
        self._totals.add((count + 1, cost, max(at, sample.at)))
        if not self._is_speed:
            return
        line = Progress(sample.job, sample.replica, sample.at, "log", count + 1)
        self.lines = self.lines or WorkClock(line)
        self.lines.add(line)
        if self.lines.ticks == self._by_tick.count:
            self._by_tick.latest = self._totals.latest
        else:
            self.may_be_a_share = self._leaves_time_out()
            self._by_tick.add(self._totals.latest)

    def _by_moment(self) -> Track | None:
        """With one row for lines that came together, as those of several ranks do. None if nearly all did."""
        if not (self.lines and self.lines.tells_time):
            return None
        ticks = _track(self._by_tick)
        ends = ticks[ticks.burst_ends()]
        return ends if len(ends) >= LEAST_BLOCKS and ends.costs.min() > 0 else None

    def track(self) -> Track:
        """With the pauses that its lines' times show and its values leave out, as for a checkpoint."""
        rows = self._by_moment()
        if rows is None:
            return _track(self._totals)
        waits = Track(rows.cost, rows.seconds, rows.seconds)
        return replace(rows, cost=rows.cost + np.append(0.0, np.cumsum(waits.stalls())) / waits.usual_cost)

    def _leaves_time_out(self) -> bool:
        """Whether it is a time that does not fill the time between its lines, in seconds or milliseconds."""
        rows = self._by_moment() if self.objective.kind == "step-time" else None
        if rows is None:
            return False
        waited = Track(rows.cost, rows.seconds, rows.seconds).usual_cost
        return all(abs(math.log(waited * unit)) > CLEAR for unit in (1, MILLISECONDS))

    def printed_in(self, window: tuple[float, float]) -> float | None:
        """A steady speed's own figure for a stretch of time."""
        rows = _track(self._totals).within(window)
        if len(rows) <= 1 or rows.mean_cost <= 0:
            return None
        return rounded(1 / rows.mean_cost if self.objective.kind == "rate" else rows.mean_cost)

    def look(self, min_window: float = 0.0) -> Look | None:
        """The latest row is left out, since the rest of its burst may be on its way."""
        return self._look_at(self.track()[:-1], min_window)

    def _look_at(self, track: Track, min_window: float = 0.0) -> Look | None:
        look = look_at(track, self.objective, min_window)
        if look is None or look.level.error is None or look.level.value != self.latest or not self.latest:
            return look
        # Noise averages rounding away, but a value that never moves keeps all of it.
        digit = 10.0 ** min(int(Decimal(repr(float(self.latest))).normalize().as_tuple().exponent), 0)
        rounding = min(digit / math.sqrt(12) / abs(self.latest), MOST_ROUNDING)
        return replace(look, level=replace(look.level, error=max(look.level.error, rounding)))

    def final(self) -> tuple[float, Level | None]:
        """The value of a run that ended by itself; NaN if it diverged."""
        value = self._reducer.value
        if value is None or not math.isfinite(value):
            return math.nan, None
        look = self._look_at(self.track())
        return (look.level.value, look.level) if look else (value, None)


def _track(rows: Thinned[Row]) -> Track:
    return Track(*np.array(rows.items, dtype=float).reshape(-1, 3).T)
