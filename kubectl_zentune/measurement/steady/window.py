"""The level of a track after warm-up, and the moment at which it is known.

The window is the last three quarters of the track, cut to whole periods where a stall repeats. Its level is
known once it is long enough, has no trend, and has a small standard error or has had the time to get one.
"""

import math
from dataclasses import dataclass

import numpy as np

from kubectl_zentune.measurement.steady.track import Indexes, Track, ends_of_long
from kubectl_zentune.model.objective import Objective

WARM_UP = 0.25  # of the rows. A longer warm-up shows as a trend, until the run is four times as long
BLOCKS = 8  # means of this many blocks are close to independent where single readings are not
LEAST_BLOCKS = 3  # with fewer, a trend cannot be told from noise
TOLERANCE = 0.015  # of the standard error and the trend; two runs of one job differ by more than this
SURE = 2.0  # standard errors that noise seldom reaches
CLEAR = 0.10  # a difference in time that is beyond the noise between runs

LEAST_SECONDS = 10.0  # of a window; a machine's load changes within less
STEPS_TIMES_SECONDS = 250.0  # a window with few steps makes up for them in seconds
START_SHARE = 0.15  # of the time before the window: where starting is dear, a longer look is cheap
TO_GIVE_UP = 0.4  # of the least window, for a trial that is clearly slower
PATIENCE = 30.0  # seconds after which noise is accepted. It is stored, and confirmation allows for it
LONGEST = 240.0  # seconds after which a speed is taken although it is still changing


@dataclass(frozen=True)
class Level:
    value: float
    error: float | None  # relative standard error
    window: tuple[float, float]


@dataclass(frozen=True)
class Look:
    """A window's level so far, and what it is good for."""

    level: Level
    is_known: bool = False
    may_give_up: bool = False

    def is_slower(self, lag: float) -> bool:
        """`lag` is the logarithm of the factor by which the trial trails the best."""
        return self.may_give_up and lag > math.log1p(CLEAR) + SURE * (self.level.error or 0.0)


def look_at(track: Track, objective: Objective, min_window: float = 0.0) -> Look | None:
    """None with under two rows. The work up to the first is never counted: it holds the start-up."""
    if len(track) <= 1:
        return None
    later = track[int(WARM_UP * (len(track) - 1)) :]
    is_time = objective.kind in ("rate", "step-time")
    edges, awaits_stall = _periods(later) if is_time else (np.arange(len(later)), False)
    count = min(BLOCKS, len(edges) - 1)
    blocks = later[edges[np.arange(count + 1) * (len(edges) - 1) // count]]
    cost, costs = blocks.mean_cost, blocks.costs
    if is_time and cost <= 0:
        return None
    scale = max(abs(cost), float(np.ptp(costs))) or 1.0
    error = float(costs.std(ddof=1)) / math.sqrt(count) / scale if count > 1 else None
    level = Level(rounded(1 / cost if objective.kind == "rate" else cost), error, blocks.window)
    began, ended = level.window
    seconds, steps, readings = ended - began, float(np.ptp(blocks.work)), len(later) - 1
    if error is None or readings < LEAST_BLOCKS or seconds < min_window:
        return Look(level)

    trend, trend_error = _trend(blocks)
    noise = max(TOLERANCE * scale, SURE * trend_error)
    least = max(LEAST_SECONDS, STEPS_TIMES_SECONDS / steps, min(START_SHARE * began, PATIENCE))
    watched = float(np.ptp(later.seconds)) if readings >= BLOCKS else 0.0
    if watched < PATIENCE:
        is_settled = abs(trend) <= noise and error <= TOLERANCE
    else:  # a job that is slowing down is left to its long run
        is_settled = trend >= -noise if is_time else abs(trend) <= noise
    is_known = is_settled and seconds >= least and not awaits_stall
    # A warm-up only ever makes a job look slower, so a cost that falls at all is given more time.
    may_give_up = trend >= -TOLERANCE * scale and seconds >= TO_GIVE_UP * least and not awaits_stall
    return Look(level, is_known or (is_time and watched >= LONGEST), may_give_up)


def rounded(value: float) -> float:
    """Without the noise that sums of floats leave in the last digits."""
    return float(f"{value:.10g}")


def _periods(track: Track) -> tuple[Indexes, bool]:
    """The rows at which a block may end, and whether a stall has yet to come again or to leave the window."""
    rows, stalls = np.arange(len(track)), track.stalls()
    ends = ends_of_long(stalls)
    if stalls[ends - 1].sum() <= CLEAR * (track.cost[-1] - track.cost[0]):
        return rows, False
    repeats = ends[-1] - ends[0] > WARM_UP * len(track)  # those that come close together are one event
    return (ends, False) if repeats else (rows, True)


def _trend(blocks: Track) -> tuple[float, float]:
    """By how much the second half's cost exceeds the first's along a fitted line, and the standard error."""
    costs = blocks.costs
    if len(costs) < LEAST_BLOCKS:
        return 0.0, 0.0  # two whole periods; their difference shows in the standard error
    (slope, _), covariance = np.polyfit(np.linspace(-1, 1, len(costs)), costs, 1, cov=True)
    return float(slope), math.sqrt(covariance[0, 0])
