"""Signs that a run is in trouble: a loss that is not finite, skipped steps, memory that keeps growing."""

import math
from collections import defaultdict, deque
from itertools import pairwise
from statistics import median

import numpy as np

from kubectl_zentune.measurement.curves import MOST_POINTS, NOT_FINITE_IN_A_ROW
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.model.events import Sample
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.thinning import Thinned

# By cause, the skipped steps that mean nothing. A loss scale that starts too high is halved once a step.
LEAST_SKIPS = {"skipped_for_memory": 3, "skipped_steps": 25}
RECENT = 12  # values of a loss; a third of them not finite is more than loss scaling explains
STEPS_A_TICK = 10  # at most; some counters count samples
LEVELLING = 0.6  # a rise that slows to this share in a quarter of the run is a cache filling, and no leak

Series = Thinned[tuple[float, float]]


class Health:
    def __init__(self) -> None:
        self._finite: dict[tuple[str, str, str], deque[bool]] = {}  # by pod, source and name
        self._probe_saw_divergence = False
        self._skips: dict[str, Series] = defaultdict(lambda: Series(MOST_POINTS))
        self._memory: dict[str, Series] = defaultdict(lambda: Series(MOST_POINTS))

    def add(self, sample: Sample) -> None:
        name, value = sample.reading.name, sample.reading.value
        if sample.source == "probe" and name == "memory":
            self._memory[sample.replica].add((sample.at, value))
        elif sample.source == "probe" and name == "not_finite":
            self._probe_saw_divergence = value >= NOT_FINITE_IN_A_ROW
        elif name in LEAST_SKIPS:
            self._skips[name].add((sample.at, value))
        elif meaning_of(name).role in ("loss", "gradient") and not meaning_of(name).is_evaluation:
            key = (sample.replica, sample.source, name)
            self._finite.setdefault(key, deque(maxlen=RECENT + 1)).append(math.isfinite(value))

    @property
    def diverged(self) -> bool:
        """A loss or gradient norm has stayed NaN or infinite or often is, or no loss is finite any more."""
        for seen in map(list, self._finite.values()):
            has_stayed = len(seen) >= NOT_FINITE_IN_A_ROW and not any(seen[-NOT_FINITE_IN_A_ROW:])
            if has_stayed or (len(seen) > RECENT and seen.count(False) >= RECENT / 3):
                return True
        losses = [seen[-1] for (_, _, name), seen in self._finite.items() if meaning_of(name).role == "loss"]
        return self._probe_saw_divergence or (bool(losses) and not any(losses))

    def skipped(self, clock: WorkClock | None, now: float) -> dict[str, float]:
        """By cause, the share of its steps in the later half of its training."""
        middle, done = now / 2, 0.0
        if clock and self._skips:
            track, middle = clock.arrivals(), (clock.first.at + now) / 2
            done = track.work[-1] - float(np.interp(middle, track.seconds, track.work))
            done = min(done, STEPS_A_TICK * clock.ticks / 2)
        shares = {}
        for name, series in self._skips.items():
            total = max(count for _, count in series.items)
            late = total - max((count for at, count in series.items if at <= middle), default=0.0)
            if total >= LEAST_SKIPS[name] and late > 1:
                shares[name] = late / max(done, late)
        return shares

    def memory_growth(self, since: float) -> float | None:
        """Bytes a second, on the pod where it is most."""
        rates = [_steady_rise(pod, since) for pod in self._memory.values()]
        return max((rate for rate in rates if rate is not None), default=None)


def _steady_rise(memory: Series, since: float) -> float | None:
    """Between the medians of the last three quarters. Zero for memory that rose once, or is levelling off."""
    points = [each for each in memory.items if each[0] >= since]
    quarter = len(points) // 4
    if quarter < 2:
        return None
    parts = [points[len(points) - count * quarter :][:quarter] for count in (3, 2, 1)]
    middles = [(median(at for at, _ in part), median(used for _, used in part)) for part in parts]
    earlier, later = ((b[1] - a[1]) / max(b[0] - a[0], 1e-9) for a, b in pairwise(middles))
    return min(earlier, later) if later > LEVELLING * earlier > 0 else 0.0
