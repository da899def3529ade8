"""Which part of a track shows its level: after the warm-up, and over whole periods of a stall."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.measurement.steady.totals import Floats, Track

Indexes = NDArray[np.int_]

BLOCKS = 8  # means of blocks are close to independent where single readings are not
LEAST_STALL = 0.25  # a stalled reading is at least this much above the usual
LONG_PERIOD = 60.0  # seconds; one whole period this long will do


@dataclass(frozen=True)
class Span:
    cost: float
    error: float  # relative to the cost, as are the next two
    drift: float  # the second half less the first
    drift_error: float
    readings: float
    window: tuple[float, float]
    is_constant: bool
    is_waiting: bool = False  # for a stall to come again, or to prove that it will not

    @property
    def seconds(self) -> float:
        return self.window[1] - self.window[0]


def measure(track: Track, is_time: bool) -> Span:
    """Needs two readings. The first is never counted: it holds the start-up."""
    end = len(track.work) - 1
    start = _after_warm_up(track)
    if is_time and end - start >= 4:
        track = _with_unprinted_stalls(track, start)
        stalls = _stalls(track, start)
        if len(stalls):
            gaps = np.diff(track.work[stalls], prepend=0)
            if track.work[end] - track.work[stalls[-1]] <= 1.5 * gaps.max() or stalls[-1] > end - 2:
                return _over_stalls(track, start, stalls)
            start = int(stalls[-1])  # they have ceased, so they were part of the warm-up
    span = _over(track, _blocks(start, end))
    if abs(span.drift) > max(3 * span.drift_error, 0.005) and end - start >= 6:
        start = (start + end) // 2
        span = _over(track, _blocks(start, end))
    if start > end // 2 >= 3:
        # Any slope looks flat over a short enough stretch, so the whole second half has to be.
        half = _over(track, _blocks(end // 2, end))
        return replace(span, drift=half.drift, drift_error=half.drift_error)
    return span


def later_part(track: Track) -> Span:
    """All but the first third, for a job whose readings never settle."""
    end = len(track.work) - 1
    return _over(track, _blocks(end // 3, end))


def _median_and_deviation(costs: Floats) -> tuple[float, float]:
    """The median, and a deviation that stalls do not inflate."""
    middle = _median(costs)
    return middle, 1.48 * _median(np.abs(costs - middle))


def _median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _after_warm_up(track: Track) -> int:
    """Where the readings first come to the level of the last ones."""
    costs = track.costs
    if len(costs) < 3:
        return int(len(costs) == 2 and abs(costs[0] - costs[1]) > 0.1 * abs(costs[1]))
    usual, deviation = _median_and_deviation(costs[-max(3, len(costs) // 2) :])
    tolerance = 2 * deviation + 0.02 * abs(usual) + 3 * track.clock_error / np.diff(track.work)
    near = np.abs(costs - usual) <= tolerance
    return int(min(max(int(near.argmax()), len(costs) // 10), len(costs) - 1))


def _stalls(track: Track, start: int) -> Indexes:
    """The rows at which a stall has just ended, if stalls take a share of the time that matters."""
    costs, work = track.costs[start:], np.diff(track.work[start:])
    usual, deviation = _median_and_deviation(costs)
    excess = (costs - usual) * work
    stalled = excess > max(LEAST_STALL * usual, 6 * deviation) * work + 4 * track.clock_error
    if excess[stalled].sum() < 0.02 * usual * work.sum():
        return np.array([], dtype=int)
    stalled &= excess >= np.sort(excess)[-2 if stalled.sum() > 1 else -1] / 4  # hiccups mark no period
    return start + 1 + np.flatnonzero(stalled & ~np.append(stalled[1:], False))


def _with_unprinted_stalls(track: Track, start: int) -> Track:
    """Adds the pauses that the clock shows and the printed speed leaves out, as for a checkpoint."""
    spent, waited = np.diff(track.cost), np.diff(track.seconds)
    if track.is_clocked or spent[start:].min() <= 0:
        return track
    pace, deviation = _median_and_deviation(waited[start:] / spent[start:])
    if deviation >= 0.2 * pace or _median(waited[start:]) < 0.01:
        return track  # the lines arrive in bursts, so their times say nothing
    late = waited - pace * spent
    paused = late > max(0.5, 2 * _median(waited[start:]))
    paused[:start] = False
    # Lines that were only held up on their way are followed by lines that come early.
    if not paused.any() or late[start:].sum() < 0.7 * late[paused].sum():
        return track
    return replace(track, cost=track.cost + np.append(0, np.cumsum(np.where(paused, late, 0))) / pace)


def _over_stalls(track: Track, start: int, stalls: Indexes) -> Span:
    end = len(track.work) - 1
    whole = _over(track, _blocks(start, end))
    if len(stalls) < 2 or stalls[-1] - stalls[0] < (end - start) / 3:
        return replace(whole, is_waiting=True)
    span = _over(track, stalls[_blocks(0, len(stalls) - 1)])
    if len(stalls) > 2:
        return span
    if span.seconds < LONG_PERIOD:
        return replace(span, error=whole.error, is_waiting=True)
    return replace(span, error=_over(track, _blocks(stalls[0], max(stalls[0] + 1, stalls[1] - 1))).error)


def _blocks(start: int, end: int) -> Indexes:
    count = min(BLOCKS, end - start)
    return start + np.arange(count + 1) * (end - start) // count


def _over(track: Track, edges: Indexes) -> Span:
    start, end = int(edges[0]), int(edges[-1])
    cost, levels = track.level(start, end), track.levels(edges)
    scale = max(abs(cost), float(np.ptp(levels))) or 1.0
    error, drift, drift_error = math.inf, 0.0, 0.0
    count = len(levels)
    if count > 1:
        clock_error = track.clock_error * math.sqrt(2) / (track.work[end] - track.work[start])
        error = max(float(levels.std(ddof=1)) / math.sqrt(count), clock_error) / scale
    if count > 2:
        ramp = np.arange(count) - (count - 1) / 2
        weights = ramp / (ramp @ ramp) * count / 2  # a fitted slope, times half the span
        drift = float(weights @ levels) / scale
        # Second differences leave out a trend, which would otherwise pass for noise and excuse itself.
        noise = math.sqrt(float((np.diff(levels, 2) ** 2).mean()) / 6)
        drift_error = noise * math.sqrt(weights @ weights) / scale
    window = (float(track.seconds[start]), float(track.seconds[end]))
    is_constant = not track.is_clocked and float(np.ptp(levels)) < 1e-9 * scale
    return Span(
        cost, error, drift, drift_error, float(track.count[end] - track.count[start]), window, is_constant
    )
