"""Follows the metrics that guards name, and places each value at the step after which it was true."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Collection, Sequence

import numpy as np

from kubectl_zentune.measurement.health import NOT_FINITE_IN_A_ROW, Curve
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.model.constraint import identifier
from kubectl_zentune.model.events import Milestone, Sample
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.work import Readings

REPORT_DELAY = 10.0  # seconds within which an evaluation's result is shown


class _Series:
    """One metric on one pod, from the first source that gave it there."""

    def __init__(self, first: Sample) -> None:
        self.owner = (first.source, first.reading.name)
        self.curve = Curve()
        self.latest: float | None = None
        self.latest_at = -math.inf
        self.not_finite = 0  # in a row


class GuardedMetrics:
    def __init__(self, metrics: Collection[str], replicas: Sequence[str]) -> None:
        self._metrics = frozenset(metrics) - GAUGES
        self._replicas = replicas
        self._series: dict[str, dict[str, _Series]] = {}  # by metric, then by pod
        self._evaluated_at = -math.inf
        self.count = 0  # of values, over all metrics

    def note(self, milestone: Milestone) -> None:
        if milestone.kind == "evaluation":
            self._evaluated_at = milestone.at

    def add(self, sample: Sample) -> None:
        metric = identifier(sample.reading.name) if self._metrics else ""
        if metric not in self._metrics:
            return
        by_pod = self._series.setdefault(metric, {})
        if sample.replica not in by_pod:
            by_pod[sample.replica] = _Series(sample)
        series, value, at = by_pod[sample.replica], sample.reading.value, sample.at
        if series.owner != (sample.source, sample.reading.name):
            return
        if meaning_of(metric).is_evaluation:
            is_fresh = self._evaluated_at > series.latest_at
            is_same = repr(value) == repr(series.latest)
            # A bar and the probe go on showing an evaluation's result until the next.
            if is_same and (sample.source == "probe" or sample.reading.elapsed is not None):
                if not (is_fresh and at > self._evaluated_at + REPORT_DELAY):
                    return
                at = self._evaluated_at
            elif sample.source == "probe" and is_fresh and at - self._evaluated_at < REPORT_DELAY:
                at = self._evaluated_at  # it reports only now and then
        else:
            series.not_finite = 0 if math.isfinite(value) else series.not_finite + 1
            if series.latest is not None and 0 < series.not_finite < NOT_FINITE_IN_A_ROW:
                return  # usual under loss scaling
        series.latest, series.latest_at = value, max(at, sample.at)
        series.curve.add(at, value)
        self.count += 1

    def has(self, metric: str) -> bool:
        return metric in self._series

    def readings(self, metric: str, clock: WorkClock | None, goal: float) -> Readings:
        """From the first pod that gives it, since each may have its own share of the data."""
        by_pod = self._series.get(metric, {})
        series = next((by_pod[pod] for pod in (*self._replicas, *by_pod) if pod in by_pod), None)
        timed = series.curve.points if series else []
        steps = steps_done([at for at, _ in timed], clock) if clock else [0.0] * len(timed)
        points = [
            (step, value if math.isfinite(value) else None)
            for step, (_, value) in zip(steps, timed, strict=True)
            if step > 0
            or clock is None
            or not meaning_of(metric).is_learned  # before the first step, nothing is learned
        ]
        return Readings(goal, tuple(points), clock.last.steps if clock else 0.0)


def steps_done(times: list[float], clock: WorkClock) -> list[float]:
    """By each time. It counts back from the next tick, since an evaluation stalls before its result."""
    track = clock.ticks.track()
    seconds, steps = list(track.seconds), list(track.work)
    rates = np.diff(track.work) / np.maximum(np.diff(track.seconds), 1e-9)
    rate = float(np.median(rates)) if len(rates) else 1e9
    done = []
    for at in times:
        following = bisect_right(seconds, at)
        before = steps[following - 1] if following else 0.0
        if following < len(seconds):
            before = max(before, math.floor(steps[following] - (seconds[following] - at) * rate + 0.5))
        done.append(float(before))
    return done
