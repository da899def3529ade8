"""What the runs show of one metric: its value on both sides after the same work, with its noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from kubectl_zentune.measurement import same_work
from kubectl_zentune.measurement.same_work import Curve, Value
from kubectl_zentune.model.expressions import Guard, identifier
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.trial import Points, TrialRecord
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.significance import pooled

SAME_TOTAL = 1.25  # whole runs whose counts differ by less did the same work, with a last batch cut short

# `ahead`: the trial gave it only after more work than any run of the unchanged job did.
Gap = Literal["missing", "not-finite", "ahead"]
Trials = Sequence[TrialRecord]


class SlowdownGuard(Guard):
    """On the whole job's time for the same work, which no log prints."""

    def __init__(self, share: float) -> None:
        super().__init__(f"job_time <= baseline * {1 + share!r}")
        self.expression = f"--max-slowdown {100 * share:g}%"


def guards_of(runs: Runs) -> list[Guard]:
    cheapest = runs.plan.cheapest
    return [*runs.guards, SlowdownGuard(cheapest.max_slowdown)] if cheapest else runs.guards


def is_on_learning(guard: Guard) -> bool:
    return not isinstance(guard, SlowdownGuard) and meaning_of(guard.metric).is_learned


@dataclass(frozen=True)
class Sides:
    value: float | None = None
    baseline: float | None = None
    steps: float = 0.0  # the baseline's, at which the value was read
    error: float = 0.0  # the standard error of their difference
    freedom: int = 0  # 0 while no run has been repeated
    gap: Gap | None = None


@dataclass(frozen=True)
class Check:
    guard: Guard
    sides: Sides

    @property
    def holds(self) -> bool:
        return self.sides.gap is None and self._holds_at(0.0)

    def holds_despite(self, margin: float) -> bool:
        return self.holds and self._holds_at(margin) and self._holds_at(-margin)

    def is_broken_despite(self, margin: float) -> bool:
        return not any(map(self._holds_at, (0.0, margin, -margin)))

    @property
    def excess(self) -> float:
        """How far past its limit the value is, as a share."""
        return 1.0 if self.sides.value is None else self.guard.excess(self.sides.value, self.sides.baseline)

    def _holds_at(self, shift: float) -> bool:
        value = self.sides.value
        return value is not None and self.guard.holds(value + shift, self.sides.baseline)


def check(
    runs: Runs,
    guard: Guard,
    own: Trials,
    earlier: Trials = (),
    time_loss: Callable[[TrialRecord], float] | None = None,
) -> Check:
    """`own` runs have the same settings. So have `earlier` ones, which tell about the noise only."""
    metric = guard.metric
    if not is_on_learning(guard):
        # A first run may have met cold caches and was short, so fresh runs are held against theirs.
        is_fresh = own[0].role == "confirm" and not own[0].is_candidate
        beside = [run for run in runs.unchanged if is_fresh and run.number > own[0].number]
        values, base, unchanged, other = (
            [value for run in side if (value := _overall(runs, guard, run, time_loss or runs.time_loss))]
            for side in (own, beside or runs.unchanged, runs.unchanged, earlier)
        )
        repeats, work = [unchanged, [*values, *other]], 0.0
    elif any(has_diverged(metric, run) for run in own):
        return Check(guard, Sides(gap="not-finite"))
    elif guard.uses_baseline:
        return Check(guard, at_same_work(runs, metric, own, earlier))
    else:
        curves, bases = curves_of(runs, metric, own), curves_of(runs, metric, runs.unchanged)
        work = max((curve[-1][0] for curve in curves), default=0.0)
        values, base = _values(metric, curves, work), _values(metric, bases, work)
    if guard.uses_baseline or not values:
        return Check(guard, _compared(values, base, repeats if values else [], work))
    worst = max((each.value for each in values), key=guard.excess)  # every run must keep a fixed limit
    return Check(guard, Sides(worst, _mean(base) if base else None, work))


def at_same_work(runs: Runs, metric: str, own: Trials, earlier: Trials = ()) -> Sides:
    """Of a metric that changes as the model learns, as far as both sides went."""
    if not all(run.measured.steps for run in (*own, *runs.unchanged) if points_of(metric, run)):
        # With no count of steps, only whole runs have done the same work.
        values, base, other = (_final_values(runs, metric, side) for side in (own, runs.unchanged, earlier))
        return _compared(values, base, [base, [*values, *other]], 0.0)
    curves, bases = curves_of(runs, metric, own), curves_of(runs, metric, runs.unchanged)
    if not (curves and bases):
        return Sides(gap="missing")
    furthest, furthest_base = (max(side, key=lambda curve: curve[-1][0]) for side in (curves, bases))
    work, due = same_work.shared_work(furthest, furthest_base), due_steps(runs, metric)
    if work is not None and work >= due / 2:  # an earlier value says little of what the baseline showed
        groups = [bases, [*curves, *curves_of(runs, metric, earlier)]]
        repeats = [_repeats(metric, group, work) for group in groups]
        return _compared(_values(metric, curves, work), _values(metric, bases, work), repeats, work)
    if furthest[-1][0] < due and any(run.measured.cut_short for run in own):
        return Sides(gap="missing")
    # It is held against the nearest value that there is, which is unfair only to one that ended early.
    ahead = next((point for point in furthest if point[0] > furthest_base[-1][0]), None)
    steps, value = ahead or furthest[-1]
    base = _values(metric, bases, furthest_base[-1][0] if ahead else max(steps, furthest_base[0][0]))
    found = _compared([Value(value)], base, [base], steps)
    return replace(found, gap="ahead") if ahead else found


def points_of(metric: str, run: TrialRecord) -> Points:
    """`metric` is as a guard writes it."""
    return next((points for name, points in run.measured.curves.items() if identifier(name) == metric), ())


def has_diverged(metric: str, run: TrialRecord) -> bool:
    points = points_of(metric, run)
    return bool(points) and points[-1][1] is None


def curves_of(runs: Runs, metric: str, own: Trials) -> list[Curve]:
    """In the baseline's steps, for those runs that gave the metric."""
    sized = ((_step_size(runs, run), points_of(metric, run)) for run in own)
    curves = (
        [(steps * size, value) for steps, value in points if value is not None] for size, points in sized
    )
    return [curve for curve in curves if curve]


def due_steps(runs: Runs, metric: str) -> float:
    """The work at which the first baseline last gave the metric. Search trials go as far."""
    curves = curves_of(runs, metric, runs.unchanged)
    return curves[0][-1][0] if curves else 0.0


def _step_size(runs: Runs, run: TrialRecord) -> float:
    """For a whole run, the count of its steps tells it best."""
    measured = run.measured
    size = measured.step_size or 1.0
    total = next((each.measured.steps for each in runs.unchanged if not each.measured.cut_short), 0.0)
    if measured.cut_short or not (measured.steps and total):
        return size
    share = measured.steps * size / total
    is_same = share < SAME_TOTAL and (size >= 1 or share > 1 / SAME_TOTAL)
    return total / measured.steps if is_same or measured.step_size is None else size


def _values(metric: str, curves: Sequence[Curve], work: float) -> list[Value]:
    is_noisy = not meaning_of(metric).is_evaluation
    return [
        same_work.value_at(each, work, is_noisy=is_noisy) for each in curves if same_work.covers(each, work)
    ]


def _final_values(runs: Runs, metric: str, own: Trials) -> list[Value]:
    whole = [run for run in own if not run.measured.cut_short]
    return [Value(curve[-1][1]) for curve in curves_of(runs, metric, whole)]


def _repeats(metric: str, curves: Sequence[Curve], work: float) -> list[Value]:
    """Values that differ only by chance. If just one run went that far, earlier ones must do."""
    values = _values(metric, curves, work)
    if len(values) > 1 or len(curves) < 2:
        return values
    return _values(metric, curves, min(work, sorted(curve[-1][0] for curve in curves)[-2]))


def _overall(
    runs: Runs, guard: Guard, run: TrialRecord, time_loss: Callable[[TrialRecord], float]
) -> Value | None:
    """For a metric that does not depend on how far the run has come."""
    measured = run.measured
    if isinstance(guard, SlowdownGuard):
        time = math.exp(time_loss(run)) if measured.value else None
        return Value(time, time * (measured.error or 0.0)) if time else None
    if guard.metric not in GAUGES:
        curves = curves_of(runs, guard.metric, [run])
        return same_work.value_at(curves[0], curves[0][-1][0], is_noisy=True) if curves else None
    # Where nothing measures a gauge, a guard may be on a printed metric of that name.
    values = measured.metrics | measured.gauges | ({"pace": measured.pace.value} if measured.pace else {})
    value = values.get(guard.metric)
    return None if value is None else Value(value)


def _compared(own: list[Value], base: list[Value], repeats: list[list[Value]], steps: float) -> Sides:
    if not (own and base):
        return Sides(gap="missing")
    squares, freedom = pooled([[each.value - group[0].value for each in group] for group in repeats])
    noise = max(math.sqrt(squares / max(freedom, 1)), fmean(each.error for each in (*own, *base)))
    return Sides(_mean(own), _mean(base), steps, noise * math.sqrt(1 / len(own) + 1 / len(base)), freedom)


def _mean(values: list[Value]) -> float:
    """Exact where all agree, so that a run that repeats the baseline keeps `loss <= baseline`."""
    return values[0].value + fmean(each.value - values[0].value for each in values)
