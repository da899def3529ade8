"""All that is measured of one trial, by name."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.measurement.budget import Ledger
from kubectl_zentune.measurement.curves import Curves
from kubectl_zentune.measurement.health import Health
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.series import Series
from kubectl_zentune.model.events import Milestone, Progress, Sample, Timed, TimeSpent
from kubectl_zentune.model.expressions import identifier, metrics_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.objective import DURATION, Objective, SeriesChoice, SourceName
from kubectl_zentune.model.plan import Plan

WHOLE_TRIAL = ""  # in place of a replica's name
PROBE = "probe"  # likewise, for an objective that no log prints and the probe reports
MOST_NAMES = 50  # followed on a pod, or stored with a trial; a log may print endless new ones


class Measurements:
    """Keeps the latest value of every name on every pod, the objective's whole series, and the clocks."""

    def __init__(self, plan: Plan, replicas: Sequence[str], choice: SeriesChoice | None) -> None:
        self._plan = plan
        self.latest: dict[str, dict[str, float]] = {replica: {} for replica in (*replicas, WHOLE_TRIAL)}
        self._probed: dict[str, dict[str, float]] = {replica: {} for replica in replicas}
        self.milestones: set[str] = set()
        self.brought_forward: list[Milestone] = []
        self.health = Health()
        self.ledger = Ledger()
        self.curves = Curves(metrics_of(plan.guards), replicas)
        self._clocks: dict[tuple[SourceName, str], WorkClock] = {}
        # The first run chooses, so that all have one unit. Which pod prints may depend on their number.
        followed = list(replicas) if choice else [*replicas, PROBE]
        if choice and choice.replica == PROBE:
            followed = [PROBE]
        elif choice and choice.replicas == len(replicas) and choice.replica in replicas:
            followed = [choice.replica]
        self._series: dict[str, dict[str, Series]] = {replica: {} for replica in (*followed, WHOLE_TRIAL)}

    def add(self, event: Timed) -> bool:
        """Returns whether it bears on the trial's value."""
        if isinstance(event, TimeSpent):
            self.ledger.add(event)
            return False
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
        if (event.source, event.reading.name) == ("probe", "not_finite"):
            return False  # a sign of health, and no metric of the job
        self.curves.add(event)
        return self._add_probed(event) if event.source == "probe" else self._add_printed(event)

    def _add_progress(self, progress: Progress) -> None:
        key = (progress.source, progress.replica)
        clock = self._clocks.get(key)
        if clock and clock.last.counter == progress.counter:
            clock.add(progress)
            return
        self._clocks[key] = WorkClock(progress)
        if clock and not clock.last.is_training:
            # That bar only prepared the data, so the speeds printed so far were its own.
            on_pod = self._series.get(progress.replica, {})
            for name in [name for name, series in on_pod.items() if series.is_steady]:
                del on_pod[name]

    def _add_probed(self, sample: Sample) -> bool:
        name, objective = sample.reading.name, self._plan.objective
        self._probed.setdefault(sample.replica, {})[name] = sample.reading.value
        if objective is None or objective.source != "log" or objective.regex or objective.is_duration:
            return False
        if identifier(name) != identifier(objective.name) or sample.replica != self._reporter_of(name):
            return False
        return self._follow(PROBE, objective, sample)

    def _reporter_of(self, name: str) -> str:
        """The pod that speaks for all: where a gauge is largest, or the first that has logged the metric."""
        values = {pod: probed[name] for pod, probed in self._probed.items() if name in probed}
        return max(values, key=values.__getitem__) if name in GAUGES else next(iter(values))

    def _add_printed(self, sample: Sample) -> bool:
        name, objective = sample.reading.name, self._plan.objective
        if sample.replica in self.latest:
            self.latest[sample.replica][name] = sample.reading.value
        source = objective and ("run-time" if objective.is_duration else objective.source)
        if objective and (name, sample.source) == (objective.name, source):
            if objective.may_be_pace and objective.kind == "rate":
                # In a job whose log has a metric named `pace`, that is a number like any other.
                objective = replace(objective, kind="other", reduce="last")
            return self._follow(sample.replica, objective, sample)
        # Any speed may become the objective, or show how much work a step holds.
        wants_speeds = objective is None or objective.is_steady_speed
        if wants_speeds and sample.source == "log" and meaning_of(name).is_running_speed:
            return self._follow(sample.replica, speed_objective(name), sample) and objective is None
        return False

    def _follow(self, replica: str, objective: Objective, sample: Sample) -> bool:
        on_pod = self._series.get(replica)
        if on_pod is None:
            return False
        if objective.name not in on_pod:
            if len(on_pod) >= MOST_NAMES and objective != self._plan.objective:
                return False
            on_pod[objective.name] = Series(objective, replica)
        on_pod[objective.name].add(sample)
        return True

    def series(self, name: str) -> Series | None:
        """From the first pod that prints it, or else from the probe."""
        return next((on_pod[name] for on_pod in self._series.values() if name in on_pod), None)

    @property
    def printed(self) -> list[Series]:
        """The objective's series and each speed's, from the first pod that prints it."""
        first: dict[str, Series] = {}
        for on_pod in self._series.values():
            for name, series in on_pod.items():
                first.setdefault(name, series)
        return list(first.values())

    def clock(self, source: SourceName) -> WorkClock | None:
        """Pods move in step, so one stands for all: the first that is seen to train."""
        clocks = [clock for (own, _), clock in self._clocks.items() if own == source]
        return max(clocks, key=lambda clock: (clock.last.is_training, clock.tells_time), default=None)

    def gauges(self) -> dict[str, float]:
        """What the probe or the backend measured of the run, and never what a log printed by such a name."""
        probed = [item for on_pod in self._probed.values() for item in on_pod.items() if item[0] in GAUGES]
        return dict(sorted(probed))  # the largest over the pods

    def others(self, objective: Objective | None) -> dict[str, float]:
        """Each other name's latest value: the probe's, or else that of the first log with it."""
        values: dict[str, float] = {}
        for on_pod in (*self._probed.values(), *self.latest.values()):
            for name, value in on_pod.items():
                values.setdefault(name, value)
        left_out = (*GAUGES, DURATION, objective.name if objective else None)
        kept = [name for name in values if name not in left_out and math.isfinite(values[name])]
        return {name: values[name] for name in kept[:MOST_NAMES]}
