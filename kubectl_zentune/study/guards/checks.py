"""What the stored runs show of one guard: its metric on both sides at the same work, with its noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from kubectl_zentune.measurement import same_work
from kubectl_zentune.measurement.same_work import Points, Value
from kubectl_zentune.model.guard import Guard, guard_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord, reference_of
from kubectl_zentune.study.confirmation.whole_job import WholeJob

SAME_TOTAL = 1.25  # whole runs whose counts differ by less did the same work, with a last batch cut short

# `ahead`: the trial gave it only after more work than any run of the unchanged job did.
Gap = Literal["missing", "not-finite", "ahead"]
JobTime = Callable[[TrialRecord], float | None]


class SlowdownGuard(Guard):
    """On the whole job's time for the same work, which no log prints."""

    def __init__(self, share: float) -> None:
        super().__init__(f"job_time <= baseline * {1 + share!r}")
        self.expression = f"--max-slowdown {100 * share:g}%"


def guards_of(plan: Plan) -> list[Guard]:
    guards = [guard_of(expression) for expression in plan.guards]
    if plan.cheapest:
        guards.append(SlowdownGuard(plan.cheapest.max_slowdown))
    return guards


def is_on_learning(guard: Guard) -> bool:
    return not isinstance(guard, SlowdownGuard) and meaning_of(guard.metric).is_learned


@dataclass(frozen=True)
class Check:
    guard: Guard
    value: float | None = None
    baseline: float | None = None
    steps: float = 0.0  # the baseline's, at which the value was read
    error: float = 0.0  # the standard error of their difference
    freedom: int = 0  # 0 while no run has been repeated
    gap: Gap | None = None

    @property
    def holds(self) -> bool:
        return self.gap is None and self._holds_at(0.0)

    def holds_despite(self, margin: float) -> bool:
        return self.holds and self._holds_at(margin) and self._holds_at(-margin)

    def is_broken_despite(self, margin: float) -> bool:
        return not any(map(self._holds_at, (0.0, margin, -margin)))

    def _holds_at(self, shift: float) -> bool:
        return self.value is not None and self.guard.holds(self.value + shift, self.baseline)

    @property
    def excess(self) -> float:
        return 1.0 if self.value is None else self.guard.excess(self.value, self.baseline)


class Checker:
    def __init__(self, plan: Plan, history: Sequence[TrialRecord], job_time: JobTime | None = None) -> None:
        self._plan = plan
        self._whole = WholeJob(plan.objective, history) if plan.objective and plan.cheapest else None
        self._job_time = job_time or self._time_by_window
        reference = reference_of(history)
        self.unchanged = [
            run
            for run in history
            if run.is_unchanged_job and run.value is not None and run.ran_like(reference)
        ]

    def check(self, guard: Guard, runs: Sequence[TrialRecord], earlier: Sequence[TrialRecord] = ()) -> Check:
        """Of runs with the same settings. `earlier` ones tell about the noise only."""
        if not is_on_learning(guard):
            own, base, other = (self._overalls(guard, side) for side in (runs, self.unchanged, earlier))
            repeats = [base, [*own, *other]]
            # A first run may have met cold caches and was short, so fresh runs are held against theirs.
            beside = [
                run for run in self.unchanged if run.number > runs[0].number and runs[0].role == "confirm"
            ]
            if beside:
                base = self._overalls(guard, beside)
            return _compared(guard, own, base, repeats, 0.0)
        curves = self.curves(guard.metric, runs)
        if any(self.has_diverged(guard.metric, run) for run in runs):
            return Check(guard, gap="not-finite")
        if not curves:
            return Check(guard, gap="missing")
        if guard.uses_baseline:
            return self._at_same_work(guard, runs, earlier)
        work = max(curve[-1][0] for curve in curves)
        base = self._values(guard, self.curves(guard.metric, self.unchanged), work)
        return _compared(guard, self._values(guard, curves, work), base, [], work)

    def _at_same_work(
        self, guard: Guard, runs: Sequence[TrialRecord], earlier: Sequence[TrialRecord]
    ) -> Check:
        metric = guard.metric
        if not all(run.guarded[metric].steps for run in (*runs, *self.unchanged) if metric in run.guarded):
            return self._at_the_end(guard, runs, earlier)
        curves, bases = self.curves(metric, runs), self.curves(metric, self.unchanged)
        if not bases:
            return Check(guard, gap="missing")
        own, base = _furthest(curves), _furthest(bases)
        work = same_work.shared_work(own, base)
        due = self.first_goal(metric)
        if work is not None and work >= due / 2:
            groups = [bases, [*curves, *self.curves(metric, earlier)]]
            repeats = [self._repeats(guard, group, work) for group in groups]
            values = [self._values(guard, side, work) for side in (curves, bases)]
            return _compared(guard, values[0], values[1], repeats, work)
        if own[-1][0] < due and any(run.cut_short for run in runs):
            return Check(guard, gap="missing")
        # It is held against the nearest value that there is, which is unfair only to one that ended early.
        ahead = next((point for point in own if point[0] > base[-1][0]), None)
        (steps, value), base_work = (ahead, base[-1][0]) if ahead else (own[-1], max(own[-1][0], base[0][0]))
        values_before = self._values(guard, bases, base_work)
        found = _compared(guard, [Value(value)], values_before, [values_before], steps)
        return replace(found, gap="ahead") if ahead else found

    def _at_the_end(self, guard: Guard, runs: Sequence[TrialRecord], earlier: Sequence[TrialRecord]) -> Check:
        """With no count of steps, only whole runs have done the same work."""
        sides = ([run for run in side if not run.cut_short] for side in (runs, self.unchanged, earlier))
        own, base, other = ([Value(curve[-1][1]) for curve in self.curves(guard.metric, s)] for s in sides)
        return _compared(guard, own, base, [base, [*own, *other]], 0.0)

    def first_goal(self, metric: str) -> float:
        """The work at which the first baseline last gave the metric. Search trials go as far."""
        curves = self.curves(metric, self.unchanged)
        return curves[0][-1][0] if curves else 0.0

    def curves(self, metric: str, runs: Sequence[TrialRecord]) -> list[Points]:
        """In the baseline's steps, for those runs that gave the metric."""
        curves = []
        for run in runs:
            points = run.guarded[metric].points if metric in run.guarded else ()
            size = self._step_size(metric, run) if points else 1.0
            curves.append([(steps * size, value) for steps, value in points if value is not None])
        return [curve for curve in curves if curve]

    def has_diverged(self, metric: str, run: TrialRecord) -> bool:
        points = run.guarded[metric].points if metric in run.guarded else ()
        return bool(points) and points[-1][1] is None

    def _step_size(self, metric: str, run: TrialRecord) -> float:
        """For a whole run, the count of its steps tells it best."""
        size, steps = run.step_size or 1.0, run.guarded[metric].steps
        ended = (each for each in self.unchanged if not each.cut_short and metric in each.guarded)
        total = next((each.guarded[metric].steps for each in ended), 0.0)
        if run.cut_short or not (steps and total):
            return size
        share = steps * size / total
        is_same = share < SAME_TOTAL and (size >= 1 or share > 1 / SAME_TOTAL)
        return total / steps if is_same or run.step_size is None else size

    def _values(self, guard: Guard, curves: Sequence[Points], work: float) -> list[Value]:
        is_noisy = not meaning_of(guard.metric).is_evaluation
        reaching = (curve for curve in curves if same_work.covers(curve, work))
        return [same_work.value_at(curve, work, is_noisy=is_noisy) for curve in reaching]

    def _repeats(self, guard: Guard, curves: Sequence[Points], work: float) -> list[Value]:
        """Values that differ only by chance. If just one run went that far, earlier ones must do."""
        values = self._values(guard, curves, work)
        if len(values) > 1 or len(curves) < 2:
            return values
        return self._values(guard, curves, min(work, sorted(curve[-1][0] for curve in curves)[-2]))

    def _overalls(self, guard: Guard, runs: Sequence[TrialRecord]) -> list[Value]:
        values = (self._overall(guard, run) for run in runs)
        return [value for value in values if value is not None]

    def _overall(self, guard: Guard, run: TrialRecord) -> Value | None:
        """For a metric that does not depend on how far the run has come."""
        metric = guard.metric
        if isinstance(guard, SlowdownGuard):
            time = self._job_time(run) if run.value else None
            return Value(time, time * (run.error or 0.0)) if time else None
        if metric not in GAUGES:
            curves = self.curves(metric, [run])
            return same_work.value_at(curves[0], curves[0][-1][0], is_noisy=True) if curves else None
        measured = {"peak_memory": run.peak_memory, "pace": run.pace and run.pace.value}
        value = measured.get(metric) or run.metrics.get(metric)
        return None if value is None else Value(value)

    def _time_by_window(self, run: TrialRecord) -> float | None:
        """In seconds if the job's length is known, and else in some unit that all runs share."""
        assert self._whole and self._plan.objective and run.value
        seconds = self._whole.seconds(run.value, self._whole.lead_of(run))
        return seconds or (1 / run.value if self._plan.objective.kind == "rate" else run.value)


def _furthest(curves: Sequence[Points]) -> Points:
    return max(curves, key=lambda curve: curve[-1][0])


def _compared(
    guard: Guard, own: list[Value], base: list[Value], repeats: list[list[Value]], steps: float
) -> Check:
    if not own or (guard.uses_baseline and not base):
        return Check(guard, gap="missing")
    baseline = _mean(base) if base else None
    if not guard.uses_baseline:  # every run must keep a fixed limit
        worst = max((each.value for each in own), key=guard.excess)
        return Check(guard, worst, baseline, steps)
    groups = [group for group in repeats if len(group) > 1]
    squares = sum((each.value - _mean(group)) ** 2 for group in groups for each in group)
    freedom = sum(len(group) - 1 for group in groups)
    noise = max(math.sqrt(squares / max(freedom, 1)), fmean(each.error for each in (*own, *base)))
    return Check(guard, _mean(own), baseline, steps, noise * math.sqrt(1 / len(own) + 1 / len(base)), freedom)


def _mean(values: list[Value]) -> float:
    """Exact where all agree, so that a run that repeats the baseline keeps `loss <= baseline`."""
    distinct = {each.value for each in values}
    return distinct.pop() if len(distinct) == 1 else fmean(each.value for each in values)
