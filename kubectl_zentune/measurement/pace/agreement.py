"""Whether a printed speed may be picked unasked: it follows the training steps, and agrees with the clock."""

from __future__ import annotations

import numpy as np

from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.series import Series
from kubectl_zentune.measurement.steady.totals import AGREEMENT, Track
from kubectl_zentune.model.metric import meaning_of

_TIME_UNITS = (1.0, 1e3, 1e6, 1 / 60)  # in a second
_BLOCKS = 6


def agrees_with_clock(series: Series, clock: WorkClock) -> bool:
    if series.window is None or not _follows(series, clock):
        return False
    if series.window.totals.count < 2:
        return False
    printed = series.window.totals.track()
    if not meaning_of(series.objective.name).per_step:
        return _keeps_in_step(printed)
    # The usual step, since a speed that leaves out an evaluation is true of the steps.
    usual = _usual_cost(clock.ticks.track())
    shown = _usual_cost(printed)
    return any(usual / AGREEMENT < shown / unit < usual * AGREEMENT for unit in _TIME_UNITS)


def _follows(series: Series, clock: WorkClock) -> bool:
    """It was printed over much of the training so far, and so not by a pass that came and went."""
    first, last = series.curve[0][0], series.latest_at
    began, now = clock.first.at, clock.last.at
    return last >= (began + now) / 2 and last - max(first, began) >= (now - began) / 4


def _usual_cost(track: Track) -> float:
    """Of a step in the later half, in blocks that are long enough to even out when lines arrive."""
    edges = _edges(track, 4 * _BLOCKS)
    return float(np.quantile(track.levels(edges), 0.4))


def _keeps_in_step(printed: Track) -> bool:
    """A rate of samples has no unit that the clock knows, but the two must rise and fall together."""
    edges = _edges(printed, _BLOCKS)
    spent, waited = np.diff(printed.cost[edges]), np.diff(printed.seconds[edges])
    if spent.min() <= 0 or waited.min() <= 0:
        return True  # its lines come in bursts
    ratios = np.log(waited / spent)
    return bool(np.median(np.abs(ratios - np.median(ratios))) < np.log(AGREEMENT))


def _edges(track: Track, blocks: int) -> np.typing.NDArray[np.int_]:
    end = len(track.work) - 1
    return np.unique(np.linspace(end // 3, end, blocks + 1).round().astype(int))
