"""Turns one metric's samples into a value."""

from __future__ import annotations

import math

from kubectl_zentune.measurement.reduce import Reducer
from kubectl_zentune.measurement.steady.window import Level, SteadyWindow
from kubectl_zentune.model.events import Sample
from kubectl_zentune.model.objective import Objective

CURVE_POINTS = 120  # enough to draw, and small enough to store with every trial


class Series:
    """One metric on one pod."""

    def __init__(self, objective: Objective, replica: str, min_window: float) -> None:
        self.objective = objective
        self.replica = replica
        self.count = 0
        self.latest = math.nan
        self.latest_at = 0.0
        self.has_steps = False  # whether its lines have a counter
        self.curve: list[tuple[float, float]] = []
        self._stride = 1
        self._reducer = Reducer("last" if objective.reduce == "steady" else objective.reduce)
        self.window = SteadyWindow(objective, min_window) if objective.reduce == "steady" else None

    def add(self, sample: Sample) -> None:
        self.latest, self.latest_at = sample.reading.value, sample.at
        self.has_steps |= sample.reading.step is not None
        self._reducer.add(self.latest)
        if not math.isfinite(self.latest):
            return
        if self.window:
            self.window.add(sample.at, sample.reading)
        if self.count % self._stride == 0:
            self.curve.append((round(sample.at, 3), self.latest))
            if len(self.curve) > CURVE_POINTS:
                self.curve, self._stride = self.curve[::2], self._stride * 2
        self.count += 1

    def final(self) -> tuple[float, Level | None]:
        """The value of a run that ended by itself; NaN if it diverged."""
        value = self._reducer.value
        if value is None or not math.isfinite(value):
            return math.nan, None
        level = self.window.final() if self.window else None
        return (level.value if level else value), level
