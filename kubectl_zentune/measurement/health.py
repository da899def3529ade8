"""What is followed of a trial besides its speed: what it learns, the steps it skips, the memory it takes."""

from __future__ import annotations

import math
from collections import deque
from itertools import pairwise
from statistics import median

from kubectl_zentune.model.events import Sample
from kubectl_zentune.model.metric import meaning_of

SKIPS = ("skipped_for_memory", "skipped_steps")  # the latter for overflow
MOST_NAMES = 8  # of losses, and as many of evaluation metrics
MOST_POINTS = 200
NOT_FINITE_IN_A_ROW = 3  # under loss scaling a single one is usual
RECENT = 12


def _shows_divergence(name: str) -> bool:
    metric = meaning_of(name)
    return metric.role in ("loss", "gradient") and not metric.is_evaluation


class Curve:
    """Values by time, thinned evenly. The latest is always kept."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, float]] = []
        self._latest: list[tuple[float, float]] = []
        self._count = 0
        self._stride = 1

    def add(self, at: float, value: float) -> None:
        self._latest = [(at, value)]
        if self._count % self._stride == 0:
            self._kept.append(self._latest.pop())
        if len(self._kept) > MOST_POINTS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1

    @property
    def points(self) -> list[tuple[float, float]]:
        return self._kept + self._latest


class Health:
    def __init__(self) -> None:
        self.quality: dict[str, Curve] = {}  # losses and evaluation metrics
        self._owners: dict[str, tuple[str, str]] = {}  # each name comes from the first pod and source with it
        self._last: dict[str, float] = {}
        self._finite: dict[str, deque[bool]] = {}
        self._skips = {name: Curve() for name in SKIPS}
        self._memory: dict[str, Curve] = {}

    def add(self, sample: Sample) -> None:
        name, value = sample.reading.name, sample.reading.value
        if sample.source == "probe" and name == "memory":
            self._memory.setdefault(sample.replica, Curve()).add(sample.at, value)
        is_quality = meaning_of(name).role == "loss" or meaning_of(name).is_evaluation
        if not (is_quality or name in SKIPS or _shows_divergence(name)):
            return
        if self._owners.setdefault(name, (sample.replica, sample.source)) != (sample.replica, sample.source):
            return
        if name in SKIPS:
            self._skips[name].add(sample.at, value)
        if _shows_divergence(name):
            self._finite.setdefault(name, deque(maxlen=2 * RECENT)).append(math.isfinite(value))
        if is_quality and math.isfinite(value):
            self._add_quality(name, sample.at, value)

    def _add_quality(self, name: str, at: float, value: float) -> None:
        is_evaluation = meaning_of(name).is_evaluation
        if is_evaluation and self._last.get(name) == value:
            return  # a bar shows it until the next evaluation
        self._last[name] = value
        if name not in self.quality:
            if sum(meaning_of(other).is_evaluation == is_evaluation for other in self.quality) >= MOST_NAMES:
                return
            self.quality[name] = Curve()
        self.quality[name].add(at, value)

    @property
    def not_finite(self) -> str | None:
        """A loss or gradient norm that has stayed NaN or infinite, or has often been so of late."""
        for name, seen in self._finite.items():
            recent = list(seen)[-RECENT:]
            has_stayed = len(recent) >= NOT_FINITE_IN_A_ROW and not any(recent[-NOT_FINITE_IN_A_ROW:])
            if has_stayed or (len(seen) > RECENT and recent.count(False) >= RECENT / 3):
                return name
        return None

    def skipped(self, name: str, since: float) -> tuple[float, float]:
        """How many steps in all, and how many after a time."""
        points = self._skips[name].points
        total = points[-1][1] if points else 0.0
        return total, total - max((count for at, count in points if at <= since), default=0.0)

    def memory_growth(self, since: float) -> float | None:
        """Bytes a second, on the pod where it is most."""
        rates = [
            _steady_rise([each for each in pod.points if each[0] >= since]) for pod in self._memory.values()
        ]
        return max((rate for rate in rates if rate is not None), default=None)


def _steady_rise(points: list[tuple[float, float]]) -> float | None:
    """Zero for memory that rose once, or that is levelling off."""
    quarter = len(points) // 4
    if quarter < 2:
        return None
    parts = [points[len(points) - count * quarter :][:quarter] for count in (3, 2, 1)]
    middles = [(median(at for at, _ in part), median(used for _, used in part)) for part in parts]
    earlier, later = ((b[1] - a[1]) / max(b[0] - a[0], 1e-9) for a, b in pairwise(middles))
    return min(earlier, later) if later > 0.6 * earlier > 0 else 0.0
