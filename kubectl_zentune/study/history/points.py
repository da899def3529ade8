"""A study's runs as one entry for each point, and whether two studies saw the same gaps between points."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean, median

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, MEMORY_FAULTS, TrialRecord
from kubectl_zentune.model.space import Params, Value
from kubectl_zentune.storage.earlier import TriedPoint

Key = frozenset[tuple[str, Value]]
Points = dict[Key, TriedPoint]

# A gap may differ by this much, and by this share of its size, and still be the same gap. It rests on four
# runs, so with 2% of noise in each, the first figure is 2.5 standard deviations.
LEAST_CHANGE = 0.1
RELATIVE_CHANGE = 0.2
FREED_MEMORY = 0.15


def key_of(params: Params) -> Key:
    return frozenset(params.items())


def by_key(points: Iterable[TriedPoint]) -> Points:
    return {key_of(point.params): point for point in points}


def is_ratio(plan: Plan) -> bool:
    return plan.objective is not None and plan.objective.is_speed


def points_in(plan: Plan, seen: Sequence[TrialRecord]) -> Points:
    """`seen` are the trials as the search sees them."""
    assert plan.objective is not None
    points: Points = {}
    for record in seen:
        if record.state == "running" or record.reason in BLAMELESS:
            continue
        params = plan.present if record.is_unchanged_job else record.params
        known = points.get(key_of(params))
        value = record.value if record.value is not None else record.estimate
        if value is None or record.state == "failed" or (is_ratio(plan) and value <= 0):
            points[key_of(params)] = known or TriedPoint(
                params, failure=record.reason or "crashed", guard_excess=record.guard_excess
            )
            continue
        if known and known.failure and record.repeats is not None:
            continue  # a winner that fell
        loss = plan.objective.loss(math.log(value) if is_ratio(plan) else value)
        is_bound = record.value is None and plan.objective.reduce != "steady"
        peak = record.metrics.get("peak_gpu_memory") or record.peak_memory
        # The first run's peak, since a long confirmation sees more than the next study's trial will.
        first = known if known and known.losses else TriedPoint(params, peak_memory=peak)
        points[key_of(params)] = replace(first, losses=(*first.losses, loss), is_bound=is_bound)
    return points


def as_trial(plan: Plan, number: int, point: TriedPoint) -> TrialRecord:
    """For the search's model."""
    assert plan.objective is not None
    if point.failure:
        return TrialRecord(
            number,
            "search",
            point.params,
            state="failed",
            reason=point.failure,
            guard_excess=point.guard_excess,
        )
    value = plan.objective.loss(loss_of(point))
    value = math.exp(value) if is_ratio(plan) else value
    if point.is_bound:
        return TrialRecord(number, "search", point.params, state="stopped", reason="slower", estimate=value)
    return TrialRecord(number, "search", point.params, state="complete", value=value)


def loss_of(point: TriedPoint) -> float:
    return fmean(point.losses) if point.losses else math.inf


def scale_of(plan: Plan, points: Points) -> float:
    """What a gap of 1 is. A metric that is no speed has no natural unit, so its usual gap serves."""
    losses = [loss_of(point) for point in points.values() if point.losses]
    if is_ratio(plan) or not losses:
        return 1.0
    return median(losses) - min(losses) or max(losses) - min(losses) or 1.0


def agree(old: Points, new: Points, anchor: Key, scale: float) -> bool:
    """Whether each point that both have lies as far behind `anchor` in one as in the other.

    Only gaps are compared, since new data or a busy cluster may slow all points alike.
    """
    if old[anchor].failure or new[anchor].failure or new[anchor].is_bound:
        return False
    if _has_room_now(old, old[anchor], new[anchor]):
        return False
    for key in old.keys() & new.keys() - {anchor}:
        if old[key].failure or new[key].failure:
            if not (old[key].failure and new[key].failure):
                return False
            continue
        old_low, old_high = _gap(old[key], old[anchor], scale)
        new_low, new_high = _gap(new[key], new[anchor], scale)
        change = max(new_low - old_high, old_low - new_high)
        if change > LEAST_CHANGE + RELATIVE_CHANGE * max(min(old_low, new_low), 0):
            return False
    return True


def _has_room_now(old: Points, before: TriedPoint, now: TriedPoint) -> bool:
    """Whether points that ran out of memory might fit today. They are not run again to find out."""
    if not (before.peak_memory and now.peak_memory):
        return False
    met_the_edge = any(point.failure in MEMORY_FAULTS for point in old.values())
    return met_the_edge and now.peak_memory < (1 - FREED_MEMORY) * before.peak_memory


def _gap(point: TriedPoint, anchor: TriedPoint, scale: float) -> tuple[float, float]:
    """The least and the most that its runs show, so that a noisy job is allowed its noise."""
    low = min(point.losses) - max(anchor.losses)
    high = math.inf if point.is_bound else max(point.losses) - min(anchor.losses)
    return low / scale, high / scale


def merged(first: Points, second: Points) -> Points:
    """`first`, and the points that only `second` has, moved to its level. They must share an exact one."""
    shared = [key for key in first.keys() & second.keys() if _is_exact(first[key]) and _is_exact(second[key])]
    shift = median(loss_of(first[key]) - loss_of(second[key]) for key in shared)
    moved = {
        key: replace(point, losses=tuple(loss + shift for loss in point.losses))
        for key, point in second.items()
        if key not in first
    }
    return first | moved


def _is_exact(point: TriedPoint) -> bool:
    return bool(point.losses) and not point.is_bound
