"""The pace that a long run keeps up, against that of its first window.

The rest of a job goes as the end of the long run did, with the stalls that came again and again. A stall that
was seen once is taken to repeat, until the run has gone as far again without it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.steady.totals import Floats, Track
from kubectl_zentune.measurement.steady.window import Level
from kubectl_zentune.model.events import Milestone
from kubectl_zentune.model.work import NOTABLE_SLOWDOWN, Lasting

LEAST_STALL = 0.5  # seconds, and a hundredth of the run; shorter ones are averaged in with the steps
STALL_FACTOR = 3.0
FADING = 1.1  # the last quarter is this much slower than the one before
PERIOD_SLACK = 1.1


def lasting_pace(
    track: Track, level: Level, total_steps: float | None, early: Sequence[Milestone] = ()
) -> Lasting | None:
    """`track` has seconds for its cost. `early` are the milestones that were brought forward."""
    start = min(int(np.searchsorted(track.seconds, level.window[0])), len(track.work) - 1)
    steps, cost = track.work[start:], track.cost[start:]
    spent, done = (over_window(track, level, totals) for totals in (track.cost, track.work))
    if len(steps) < 3 or spent <= 0 or done <= 0:
        return None
    first_cost, elapsed = spent / done, float(cost[-1] - cost[0])
    early_cost = 0.0
    for milestone in early:
        stall = max(milestone.seconds - first_cost, 0.0)
        cost = cost - stall * (track.seconds[start:] > milestone.at - milestone.seconds / 2)
        early_cost += stall / (milestone.every or np.inf)
    regular = float(cost[-1] - cost[0])

    stalls = _stalls(steps, cost)
    step_cost, is_fading = _late_cost(steps, cost - np.append(0.0, np.cumsum(stalls)), level.error or 0.0)
    stall_cost, stall_step, is_open = _stall_cost(steps, stalls)
    late_cost = step_cost + stall_cost
    is_settled = not is_fading and not (is_open and stall_cost > NOTABLE_SLOWDOWN * step_cost)
    if total_steps and total_steps > steps[-1]:
        left = total_steps - steps[-1]
        late_cost = (regular + left * late_cost) / (total_steps - steps[0])
    return Lasting(float(late_cost + early_cost) / first_cost, elapsed, stall_step, is_settled, bool(early))


def over_window(track: Track, level: Level, totals: Floats) -> float:
    """By how much one of a track's totals grew in the level's window."""
    before, after = np.interp(level.window, track.seconds, totals)
    return float(after - before)


def with_open_stall(track: Track, now: float) -> Track:
    """As if the step that is awaited came now."""
    count, work = np.append(track.count, track.count[-1] + 1), np.append(track.work, track.work[-1] + 1)
    seconds = np.append(track.seconds, now)
    return replace(track, count=count, work=work, cost=seconds, seconds=seconds)


def in_seconds(printed: Track, level: Level) -> list[Track]:
    """Two accounts of a printed series that has no counter: by its values, and by when its lines came."""
    spent = over_window(printed, level, printed.cost)
    if spent <= 0:
        return []
    scale = (level.window[1] - level.window[0]) / spent
    return [replace(printed, cost=printed.cost * scale), replace(printed, cost=printed.seconds)]


def _stalls(steps: Floats, cost: Floats) -> Floats:
    """The seconds that each row took beyond its steps, where that is a stall; else zero."""
    work, spent = np.diff(steps), np.diff(cost)
    costs = spent / work
    usual = max(np.median(costs), np.median(costs[-max(len(costs) // 8, 3) :]))
    excess: Floats = spent - usual * work
    is_stall = (spent > STALL_FACTOR * usual * work) & (excess > max(LEAST_STALL, spent.sum() / 100))
    return np.where(is_stall, excess, 0.0)


def _late_cost(steps: Floats, cost: Floats, error: float) -> tuple[float, bool]:
    """Of a step in the later half, and whether the run is still slowing down."""
    moments = cost[0] + (cost[-1] - cost[0]) * np.array([0.5, 0.75, 1.0])
    half, last, end = np.interp(moments, np.maximum.accumulate(cost), steps)
    quarter = (cost[-1] - cost[0]) / 4
    if last - half > (FADING + 3 * error) * (end - last) > 0:
        return float(quarter / (end - last)), True
    return float(2 * quarter / (end - half)), False


def _stall_cost(steps: Floats, stalls: Floats) -> tuple[float, float | None, bool]:
    """Their seconds a step; the step by which the longest kind has come; whether its period is in doubt."""
    if not stalls.any():
        return 0.0, None, False
    is_long = stalls >= stalls.max() / 2
    seen = float(steps[-1] - steps[0])
    short_cost = float(stalls[~is_long].sum()) / seen
    places, lengths = steps[1:][is_long], stalls[is_long]
    first = float(places[0])
    if len(places) == 1:
        if steps[-1] - first > PERIOD_SLACK * first:
            return short_cost, None, False
        return short_cost + float(lengths[0]) / first, first, True
    period = float(places[-1] - first) / (len(places) - 1)
    is_regular = max(first - steps[0], steps[-1] - places[-1]) <= 1.5 * period
    long_cost = float(lengths.mean()) / period if is_regular else float(lengths.sum()) / seen
    return short_cost + long_cost, first if is_regular else None, False
