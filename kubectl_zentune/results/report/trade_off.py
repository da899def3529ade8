"""Each trial's cost against its time, and the trials that no other beats on both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.ranking import Ranking


@dataclass(frozen=True)
class TradeOff:
    """Both are for the whole job, as multiples of the baseline's."""

    trial: TrialRecord
    time: float
    cost: float
    is_usable: bool  # False if it failed for another reason than being too slow


def trade_offs(runs: Ranking) -> list[TradeOff]:
    cheapest, reference = runs.plan.cheapest, runs.reference
    if not (cheapest and reference and runs.is_ratio):
        return []
    unusable = [fall.winner.params for fall in runs.falls.values() if fall.reason != "guard"]
    points = []
    for trial in runs.judged:
        if trial.ranked_value and not runs.other_hardware(trial):
            time = math.exp(runs.time_loss(trial) - runs.time_loss(reference))
            is_usable = trial.params not in unusable and (
                trial.state != "failed" or time > 1 + cheapest.max_slowdown
            )
            points.append(TradeOff(trial, time, time * runs.price(trial), is_usable))
    return points


def pareto_front(points: Sequence[TradeOff]) -> list[TradeOff]:
    """From the fastest to the cheapest."""
    rivals = (each for each in points if each.is_usable)
    front: list[TradeOff] = []
    for point in sorted(rivals, key=lambda each: (each.time, each.cost)):
        if not front or point.cost < front[-1].cost:
            front.append(point)
    return front
