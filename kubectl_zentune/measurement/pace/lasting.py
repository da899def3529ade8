"""The pace that a long run keeps up, against that of its first window.

The rest of a job goes as the end of the long run did, with the stalls that came again and again. A stall that
was seen once is taken to repeat, until the run has gone as far again without it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.steady.track import Floats, Track, ends_of_long
from kubectl_zentune.measurement.steady.window import CLEAR, LEAST_BLOCKS, SURE, Level
from kubectl_zentune.model.events import Milestone
from kubectl_zentune.model.work import NOTABLE_SLOWDOWN, Lasting

OVERDUE = 1.2  # periods after which a stall has ceased; one that goes by the clock does not keep to its step


def lasting_pace(
    track: Track, level: Level, total_steps: float | None, early: Sequence[Milestone] = ()
) -> Lasting | None:
    """`early` are the milestones that were brought forward, for a track whose cost is in seconds."""
    window, seen = track.within(level.window), track.within((level.window[0], np.inf))
    if len(seen) < LEAST_BLOCKS or len(window) <= 1 or window.mean_cost <= 0:
        return None
    early_cost = 0.0
    for milestone in early:
        stall = max(milestone.seconds - window.mean_cost, 0.0)
        seen = replace(seen, cost=seen.cost - stall * (seen.seconds > milestone.at - milestone.seconds / 2))
        early_cost += stall / (milestone.every or np.inf)

    stalls, steps = seen.stalls(), seen.work
    without_stalls = seen.cost - np.append(0.0, np.cumsum(stalls))
    step_cost, is_fading = _late_cost(steps, without_stalls, level.error or 0.0)
    stall_cost, stall_step, is_open = _stall_cost(steps, stalls)
    late_cost = step_cost + stall_cost
    is_settled = not is_fading and not (is_open and stall_cost > NOTABLE_SLOWDOWN * step_cost)
    if total_steps and total_steps > steps[-1]:
        left = (total_steps - steps[-1]) / (total_steps - steps[0])
        late_cost = (1 - left) * seen.mean_cost + left * late_cost
    slowdown = float(late_cost + early_cost) / window.mean_cost
    return Lasting(slowdown, float(np.ptp(seen.seconds)), stall_step, is_settled, bool(early))


def with_open_stall(track: Track, now: float) -> Track:
    """As if the tick that is awaited came now."""
    steps = np.diff(track.work, prepend=0)[-1]
    cost = np.append(track.cost, track.cost[-1] + now - track.seconds[-1])
    return Track(np.append(track.work, track.work[-1] + steps), cost, np.append(track.seconds, now))


def _late_cost(steps: Floats, cost: Floats, error: float) -> tuple[float, bool]:
    """Of a step in the later half, or in the last quarter if the run is still slowing down, and which."""
    moments, quarter = np.linspace((cost[0] + cost[-1]) / 2, cost[-1], 3, retstep=True)
    half, last, end = np.interp(moments, np.maximum.accumulate(cost), steps)
    if last - half > (1 + CLEAR + SURE * error) * (end - last) > 0:
        return float(quarter / (end - last)), True
    return float(2 * quarter / (end - half)), False


def _stall_cost(steps: Floats, stalls: Floats) -> tuple[float, float | None, bool]:
    """Their cost a step; the step by which the longest kind has come; whether its period is in doubt."""
    ends = ends_of_long(stalls)
    if not len(ends):
        return 0.0, None, False
    places, lengths = steps[ends], stalls[ends - 1]
    first, seen = float(places[0]), float(steps[-1] - steps[0])
    short_cost = float(stalls.sum() - lengths.sum()) / seen
    is_lone = len(places) == 1
    period = first if is_lone else float(np.diff(places).mean())
    if max(first - steps[0], steps[-1] - places[-1]) <= OVERDUE * period:
        return short_cost + float(lengths.mean()) / period, first, is_lone
    return short_cost if is_lone else float(stalls.sum()) / seen, None, False
