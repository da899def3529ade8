"""Follows losses, evaluations and guarded metrics, and places each value at the step that gave it."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.model.events import Milestone, Sample
from kubectl_zentune.model.expressions import identifier
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.thinning import Thinned
from kubectl_zentune.model.trial import Points

MOST_NAMES = 8  # of losses, and as many of evaluation metrics; each is stored with every trial
MOST_POINTS = 200  # enough to fit a line through the last fifth
NOT_FINITE_IN_A_ROW = 3  # under loss scaling a single one is usual
REPORT_DELAY = 10.0  # seconds within which an evaluation's result is shown


class _Curve:
    """One metric on one pod, from the first source that gave it there."""

    def __init__(self, first: Sample) -> None:
        self.owner = (first.source, first.reading.name)
        self.points = Thinned[tuple[float, float]](MOST_POINTS)
        self._heard_at = -math.inf
        self._not_finite = 0  # in a row

    def add(self, sample: Sample, evaluated_at: float) -> None:
        value, at = sample.reading.value, sample.at
        if meaning_of(sample.reading.name).is_evaluation:
            is_fresh = evaluated_at > self._heard_at
            is_same = self.points.count > 0 and repr(value) == repr(self.points.latest[1])
            # A bar and the probe go on showing an evaluation's result until the next.
            if is_same and (sample.source == "probe" or sample.reading.elapsed is not None):
                if not (is_fresh and at > evaluated_at + REPORT_DELAY):
                    return
                at = evaluated_at
            elif sample.source == "probe" and is_fresh and at - evaluated_at < REPORT_DELAY:
                at = evaluated_at  # it reports only now and then
        else:
            self._not_finite = 0 if math.isfinite(value) else self._not_finite + 1
            if self.points.count and 0 < self._not_finite < NOT_FINITE_IN_A_ROW:
                return
        self._heard_at = sample.at
        self.points.add((at, value))


class Curves:
    def __init__(self, guarded: Collection[str], replicas: Sequence[str]) -> None:
        self._guarded = frozenset(guarded) - GAUGES
        self._replicas = replicas
        self._curves: dict[str, dict[str, _Curve]] = {}  # by the name as a guard writes it, then by pod
        self._evaluated_at = -math.inf

    def note(self, milestone: Milestone) -> None:
        if milestone.kind == "evaluation":
            self._evaluated_at = milestone.at

    def add(self, sample: Sample) -> None:
        name = sample.reading.name
        metric = identifier(name)
        if metric not in self._curves and not (metric in self._guarded or self._has_room_for(name)):
            return
        by_pod = self._curves.setdefault(metric, {})
        if sample.replica not in by_pod:
            by_pod[sample.replica] = _Curve(sample)
        if by_pod[sample.replica].owner == (sample.source, name):
            by_pod[sample.replica].add(sample, self._evaluated_at)

    def _has_room_for(self, name: str) -> bool:
        meaning = meaning_of(name)
        if not (meaning.role == "loss" or meaning.is_evaluation):
            return False
        alike = sum(meaning_of(each).is_evaluation == meaning.is_evaluation for each in self._curves)
        return alike < MOST_NAMES

    def by_steps(self, clock: WorkClock | None) -> dict[str, Points]:
        """Each from the first pod that gives it, since each may have its own share of the data."""
        placed = {}
        for by_pod in self._curves.values():
            curve = next(by_pod[pod] for pod in (*self._replicas, *by_pod) if pod in by_pod)
            name, (times, values) = curve.owner[1], zip(*curve.points.items, strict=True)
            steps = _steps_done(times, clock) if clock else [0.0] * len(times)
            # Before the first step, nothing is learned.
            keeps_all = clock is None or not meaning_of(name).is_learned
            finite = (value if math.isfinite(value) else None for value in values)
            placed[name] = tuple(each for each in zip(steps, finite, strict=True) if each[0] > 0 or keeps_all)
        return {name: points for name, points in placed.items() if points}


def _steps_done(times: Sequence[float], clock: WorkClock) -> list[float]:
    """By each time. It counts back from the next tick, since an evaluation stalls before its result."""
    track = clock.arrivals()
    following = np.searchsorted(track.seconds, times, side="right")
    steps = np.append(0.0, track.work)[following]
    if len(track.work) > 1:
        rate = np.median(np.diff(track.work) / np.diff(track.seconds))
        following = np.minimum(following, len(track.work) - 1)
        to_go = np.maximum(track.seconds[following] - times, 0.0) * rate
        steps = np.maximum(steps, np.floor(track.work[following] - to_go + 0.5))
    return [float(each) for each in steps]
