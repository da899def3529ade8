"""Reads two runs' curves at the same amount of work. A curve is (work, value) pairs, in order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NEAR = 0.05  # a counter is printed only now and then, so a value's place is known no better
LEAST_FITTED = 5

Curve = Sequence[tuple[float, float]]


class Value(NamedTuple):
    value: float
    error: float = 0.0  # its standard error, where its own run shows one


def reaches(points: Curve, work: float) -> bool:
    return bool(points) and points[-1][0] >= (1 - NEAR) * work


def covers(points: Curve, work: float) -> bool:
    return reaches(points, work) and points[0][0] <= (1 + NEAR) * work


def shared_work(one: Curve, other: Curve) -> float | None:
    """The most work at which both can be read. A little less is better if both have a value there."""
    end = min(one[-1][0], other[-1][0])
    if not (covers(one, end) and covers(other, end)):
        return None
    for work, _ in reversed(other):
        if work < end / 2:
            break
        if work <= (1 + NEAR) * end and _nearest(one, work):
            return work
    return end


def value_at(points: Curve, work: float, *, is_noisy: bool) -> Value:
    """`is_noisy` is for a value of one batch, such as a training loss, which is fitted over many."""
    if is_noisy and work:
        recent = [point for point in points if 0.5 * work <= point[0] <= (1 + NEAR) * work]
        count = max(sum(at >= 0.8 * work for at, _ in recent), 2 * LEAST_FITTED)
        if len({at for at, _ in recent[-count:]}) >= LEAST_FITTED:
            return _fitted(recent[-count:], work)
    nearest = _nearest(points, work)
    return Value(nearest[1] if nearest else _between(points, work))


def _nearest(points: Curve, work: float) -> tuple[float, float] | None:
    point = min(reversed(points), key=lambda point: abs(point[0] - work))
    return point if abs(point[0] - work) <= NEAR * work else None


def _fitted(points: Curve, work: float) -> Value:
    """A line, and not a mean, since a mean lags behind a curve that falls."""
    works, values = np.array(points).T
    offsets = works - works.mean()
    slope = float(offsets @ values / (offsets @ offsets))
    residuals = values - values.mean() - slope * offsets
    noise = math.sqrt(residuals @ residuals / (len(points) - 2))
    leverage = 1 / len(points) + (work - works.mean()) ** 2 / (offsets @ offsets)
    return Value(float(values.mean() + slope * (work - works.mean())), noise * math.sqrt(leverage))


def _between(points: Curve, work: float) -> float:
    """On logarithmic scales, on which a learning curve is nearly straight."""
    works, values = np.array(points).T
    place, places = math.log1p(work), np.log1p(works)
    if (values > 0).all():
        return math.exp(np.interp(place, places, np.log(values)))
    return float(np.interp(place, places, values))
