"""All that is measured of one trial, by name."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kubectl_zentune.measurement.curves import Curves
from kubectl_zentune.measurement.health import Health
from kubectl_zentune.measurement.objectives import printed_pace, speed_objective
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.series import Series
from kubectl_zentune.model.events import Milestone, Progress, Sample, Timed
from kubectl_zentune.model.guard import metrics_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.objective import DURATION, Objective, SeriesChoice, SourceName
from kubectl_zentune.model.plan import Plan

WHOLE_TRIAL = ""  # in place of a replica's name
MAX_CANDIDATES = 32  # speeds followed on each pod while the objective is still open
MAX_STORED_NAMES = 50


class Measurements:
    """Keeps the latest value of every name on every pod, the objective's whole series, and the clocks."""

    def __init__(self, plan: Plan, replicas: Sequence[str], choice: SeriesChoice | None) -> None:
        self._plan = plan
        self.latest: dict[str, dict[str, float]] = {replica: {} for replica in (*replicas, WHOLE_TRIAL)}
        self._probed: dict[str, dict[str, float]] = {replica: {} for replica in replicas}
        self.milestones: set[str] = set()
        self.brought_forward: list[Milestone] = []
        self.health = Health()
        self.curves = Curves(metrics_of(plan.guards), replicas)
        self._clocks: dict[tuple[SourceName, str], WorkClock] = {}
        # Which pod prints may depend on their number, as when it is the last rank.
        followed = list(replicas)
        if choice and choice.replicas == len(replicas) and choice.replica in replicas:
            followed = [choice.replica]
        self._series: dict[str, dict[str, Series]] = {replica: {} for replica in (*followed, WHOLE_TRIAL)}

    def add(self, event: Timed) -> bool:
        """Returns whether it bears on the trial's value."""
        if isinstance(event, Milestone):
            self.milestones.add(event.kind)
            self.curves.note(event)
            if event.every:
                self.brought_forward.append(event)
            return False
        if isinstance(event, Progress):
            self._add_progress(event)
            return True
        self.health.add(event)
        self.curves.add(event)
        return self._add_sample(event)

    def _add_progress(self, progress: Progress) -> None:
        key = (progress.source, progress.replica)
        clock = self._clocks.get(key)
        if clock and clock.last.counter == progress.counter:
            clock.add(progress)
            return
        self._clocks[key] = WorkClock(progress, self._plan.min_window)
        if clock and not clock.last.is_training:
            # That bar only prepared the data, so the speeds printed so far were its own.
            on_pod = self._series.get(progress.replica, {})
            for name in [name for name, series in on_pod.items() if series.window]:
                del on_pod[name]

    def _add_sample(self, sample: Sample) -> bool:
        name = sample.reading.name
        if sample.source == "probe":
            self._probed.setdefault(sample.replica, {})[name] = sample.reading.value
        elif sample.replica in self.latest:
            self.latest[sample.replica][name] = sample.reading.value
        on_pod = self._series.get(sample.replica)
        objective = self._objective_of(sample)
        if on_pod is None or objective is None:
            return False
        if name not in on_pod:
            if len(on_pod) >= MAX_CANDIDATES:
                return False
            on_pod[name] = Series(objective, sample.replica, self._plan.min_window)
        on_pod[name].add(sample)
        return True

    def _objective_of(self, sample: Sample) -> Objective | None:
        """The objective that a sample counts for, or may count for once the baseline has decided."""
        objective, name = self._plan.objective, sample.reading.name
        if objective is None:
            is_speed = sample.source == "log" and meaning_of(name).is_running_speed
            return speed_objective(name) if is_speed else None
        source = "run-time" if objective.is_duration else objective.source
        if (name, sample.source) != (objective.name, source):
            return None
        return printed_pace(objective) if objective.may_be_pace else objective

    def series(self, name: str) -> Series | None:
        return next((on_pod[name] for on_pod in self._series.values() if name in on_pod), None)

    @property
    def printed(self) -> list[Series]:
        """The objective's series, or each speed's while it is open; from the first pod that prints it."""
        first: dict[str, Series] = {}
        for on_pod in self._series.values():
            for name, series in on_pod.items():
                first.setdefault(name, series)
        return list(first.values())

    def clock(self, source: SourceName) -> WorkClock | None:
        """Pods move in step, so one stands for all: the first that is seen to train."""
        clocks = [clock for (own, _), clock in self._clocks.items() if own == source]
        return max(clocks, key=lambda clock: (clock.last.is_training, clock.tells_time), default=None)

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

    def gauges(self) -> dict[str, float]:
        """What the probe or the backend measured of the run, and never what a log printed by such a name."""
        probed = [item for on_pod in self._probed.values() for item in on_pod.items() if item[0] in GAUGES]
        return dict(sorted(probed))  # the largest over the pods

    def others(self, objective: Objective | None) -> dict[str, float]:
        """What is stored with a trial, beside its value and its run time."""
        left_out = (DURATION, objective.name if objective else None)
        printed = [(name, value) for name, value in self.values().items() if name not in GAUGES]
        kept = [item for item in printed if item[0] not in left_out and math.isfinite(item[1])]
        return self.gauges() | dict(kept[:MAX_STORED_NAMES])
