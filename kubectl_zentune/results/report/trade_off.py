"""Each trial's cost against its time, and the trials that no other beats on both."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.results.report.effects import measured
from kubectl_zentune.study.confirmation.candidates import falls
from kubectl_zentune.study.confirmation.whole_job import WholeJob


@dataclass(frozen=True)
class TradeOff:
    """Both are for the whole job, as multiples of the baseline's."""

    trial: TrialRecord
    time: float
    cost: float
    is_usable: bool  # False if it failed for another reason than being too slow


def trade_offs(plan: Plan, history: Sequence[TrialRecord]) -> list[TradeOff]:
    if plan.cheapest is None or plan.objective is None:
        return []
    whole = WholeJob(plan.objective, history)
    reference = whole.reference
    if reference is None or not reference.value:
        return []
    unusable = [fall.winner.params for fall in falls(plan, history) if fall.reason != "guard"]
    points = []
    for trial in history:
        value = measured(trial)
        if not value or value < 0 or not trial.ran_like(reference):
            continue
        time = whole.with_startup(value, whole.lead_of(trial)) / reference.value
        if plan.objective.kind == "rate":
            time = 1 / time
        cost = time * relative_price(plan.cheapest, trial.requested)
        is_too_slow = time > 1 + plan.cheapest.max_slowdown
        is_usable = trial.params not in unusable and (trial.state != "failed" or is_too_slow)
        points.append(TradeOff(trial, time, cost, is_usable))
    return points


def pareto_front(points: Sequence[TradeOff]) -> list[TradeOff]:
    """From the fastest to the cheapest."""
    rivals = (each for each in points if each.is_usable)
    front: list[TradeOff] = []
    for point in sorted(rivals, key=lambda each: (each.time, each.cost)):
        if not front or point.cost < front[-1].cost:
            front.append(point)
    return front
