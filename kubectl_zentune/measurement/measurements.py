"""All that is measured of one trial, by name."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kubectl_zentune.logs.metrics.metric_names import classify
from kubectl_zentune.measurement.objectives import best_speed, speed_objective
from kubectl_zentune.measurement.series import Series
from kubectl_zentune.model.events import Sample
from kubectl_zentune.model.objective import DURATION, Objective, SeriesChoice
from kubectl_zentune.model.plan import Plan

WHOLE_TRIAL = ""  # in place of a replica's name
MAX_CANDIDATES = 32  # speeds followed on each pod while the objective is still open
MAX_STORED_NAMES = 50
MIN_SPEED_SAMPLES = 3  # printed less often than this, a number is a summary and not a per-step speed


class Measurements:
    """Keeps the latest value of every name on every pod, and a whole series for the objective."""

    def __init__(self, plan: Plan, replicas: Sequence[str], choice: SeriesChoice | None) -> None:
        self._plan = plan
        self.latest: dict[str, dict[str, float]] = {replica: {} for replica in (*replicas, WHOLE_TRIAL)}
        self._probed: dict[str, dict[str, float]] = {replica: {} for replica in replicas}
        self.last_step: int | None = None
        # Which pod prints may depend on their number, as when it is the last rank.
        followed = list(replicas)
        if choice and choice.replicas == len(replicas) and choice.replica in replicas:
            followed = [choice.replica]
        self._series: dict[str, dict[str, Series]] = {replica: {} for replica in (*followed, WHOLE_TRIAL)}

    def add(self, sample: Sample) -> Series | None:
        """Returns the objective's series, if this sample is one of its own."""
        name, step = sample.reading.name, sample.reading.step
        if sample.source == "probe":
            self._probed.setdefault(sample.replica, {})[name] = sample.reading.value
        elif sample.replica in self.latest:
            self.latest[sample.replica][name] = sample.reading.value
        if step and step > (self.last_step or 0):
            self.last_step = step
        on_pod = self._series.get(sample.replica)
        objective = self._objective_of(sample)
        if on_pod is None or objective is None:
            return None
        if name not in on_pod:
            if len(on_pod) >= MAX_CANDIDATES:
                return None
            on_pod[name] = Series(objective, sample.replica, self._plan.min_window)
        on_pod[name].add(sample)
        return on_pod[name] if on_pod[name] is self.series else None

    def _objective_of(self, sample: Sample) -> Objective | None:
        """The objective that a sample counts for, or may count for once the baseline has decided."""
        objective, name = self._plan.objective, sample.reading.name
        if objective is None:
            is_speed = sample.source == "log" and classify(name).kind in ("rate", "step-time")
            return speed_objective(name) if is_speed else None
        source = "run-time" if objective.is_duration else objective.source
        return objective if (name, sample.source) == (objective.name, source) else None

    @property
    def series(self) -> Series | None:
        name = self._plan.objective.name if self._plan.objective else self._best_candidate()
        return next((on_pod[name] for on_pod in self._series.values() if name and name in on_pod), None)

    def _best_candidate(self) -> str | None:
        printed = (series for on_pod in self._series.values() for series in on_pod.values())
        return best_speed((s.objective.name for s in printed if s.count >= MIN_SPEED_SAMPLES), self._plan)

    def values(self) -> dict[str, float]:
        """Each name's latest value: the probe's largest over the pods, else that of the first log with it."""
        values: dict[str, float] = {}
        for on_pod in self._probed.values():
            for name, value in on_pod.items():
                values[name] = max(value, values.get(name, value))
        for on_pod in self.latest.values():
            for name, value in on_pod.items():
                values.setdefault(name, value)
        return values

    def others(self, objective: Objective | None) -> dict[str, float]:
        """What is stored with a trial, beside its value and its run time."""
        left_out = (DURATION, objective.name if objective else None)
        kept = [item for item in self.values().items() if item[0] not in left_out and math.isfinite(item[1])]
        return dict(kept[:MAX_STORED_NAMES])
