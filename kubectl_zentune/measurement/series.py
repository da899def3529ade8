"""Turns one trial's samples into its value."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kubectl_zentune.measurement.objectives import best_speed, speed_objective
from kubectl_zentune.measurement.reduce import Reducer
from kubectl_zentune.measurement.steady.window import Level, SteadyWindow
from kubectl_zentune.model.events import Sample
from kubectl_zentune.model.objective import Objective, SeriesChoice
from kubectl_zentune.model.plan import Plan

CURVE_POINTS = 120  # enough to draw, and small enough to store with every trial
MAX_CANDIDATES = 32  # speeds followed on each pod while the objective is still open
MIN_SPEED_SAMPLES = 3  # printed less often than this, a number is a summary and not a per-step speed


class Series:
    """One metric on one pod."""

    def __init__(self, objective: Objective, replica: str, min_window: float) -> None:
        self.objective = objective
        self.replica = replica
        self.count = 0
        self.latest = math.nan
        self.curve: list[tuple[float, float]] = []
        self._stride = 1
        self._reducer = Reducer("last" if objective.reduce == "steady" else objective.reduce)
        self.window = SteadyWindow(objective, min_window) if objective.reduce == "steady" else None

    def add(self, sample: Sample) -> None:
        self.latest = sample.reading.value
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


class Measurement:
    """Follows all pods of a trial, and knows whose series counts."""

    def __init__(self, plan: Plan, replicas: Sequence[str], choice: SeriesChoice | None) -> None:
        self._plan = plan
        # Which pod prints may depend on their number, as when it is the last rank.
        holds = choice is not None and choice.replicas == len(replicas) and choice.replica in replicas
        self._series: dict[str, dict[str, Series]] = {
            replica: {} for replica in replicas if not (choice and holds) or replica == choice.replica
        }

    def add(self, sample: Sample) -> Series | None:
        """Returns the series that counts, if this sample is one of its own."""
        on_pod = self._series.get(sample.replica)
        if on_pod is None:
            return None
        name = self._plan.objective.name if self._plan.objective else sample.reading.name
        if name not in on_pod:
            if len(on_pod) >= MAX_CANDIDATES:
                return None
            objective = self._plan.objective or speed_objective(name)
            on_pod[name] = Series(objective, sample.replica, self._plan.min_window)
        on_pod[name].add(sample)
        return on_pod[name] if on_pod[name] is self.series else None

    @property
    def series(self) -> Series | None:
        name = self._plan.objective.name if self._plan.objective else self._best_candidate()
        return next((on_pod[name] for on_pod in self._series.values() if name and name in on_pod), None)

    def _best_candidate(self) -> str | None:
        printed = (series for on_pod in self._series.values() for series in on_pod.values())
        return best_speed((s.objective.name for s in printed if s.count >= MIN_SPEED_SAMPLES), self._plan)
