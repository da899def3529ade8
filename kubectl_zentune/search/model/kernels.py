"""The ways in which a job's time may depend on its knobs besides bottlenecks, each as a kernel.

    M(r) = (1 + sqrt(5) * r + 5 * r^2 / 3) * exp(-sqrt(5) * r)

With t_k the change in the logarithm of knob k's value, and T_k that from one end of its axis to the other:

    curve, for each knob           C_k = M(d_k / CURVE_LENGTH); for a category, 1 if equal and else 0
    steps, for each ordered knob   exp(-d_k / STEP_LENGTH)
    pair, for each two knobs       C_j * C_k
    ridges, for each two ordered   M(|t_j + t_k| / L) and M(|t_j - t_k| / L), L = RIDGE_LENGTH * (T_j + T_k)
    interactions of all knobs      prod_k (1 - u * (1 - C_k)), for each key u of INTERACTIONS
    noise                          1 between a run and itself

The covariance is sum_i a_i^2 * kernel_i. Most kernels are absent from any one job, so the amplitudes a_i are
learned. They share standard normal factors f, so that a knob with no effect shrinks all its own kernels:

    log a_i = log usual_i + SPREAD_OF_ALL * f_all + SPREAD_OF_KNOB * sum_(k in i) f_k + SPREAD_OF_KERNEL * f_i

The noise has only a factor of its own, times SPREAD_OF_NOISE. No log a_i passes LARGEST.
"""

from __future__ import annotations

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain

# The usual amplitude of each kind of kernel; 0.04 is 4% of the time.
CURVE = 0.04  # along one ordered knob
CATEGORY = 0.025
STEPS = 0.025  # jumps and teeth along one ordered knob, as where data begins to fit a cache
PAIR = 0.025  # one knob's effect depends on another
RIDGE = 0.03  # only the product or the ratio of two knobs counts, as with processes and threads
INTERACTIONS = {0.3: 0.05, 0.7: 0.015}  # of all knobs at once, by how much of it a change in one knob undoes
NOISE = 0.035  # between runs

CURVE_LENGTH, STEP_LENGTH, RIDGE_LENGTH = 0.9, 0.3, 0.4  # as shares of the whole way
# How far the logarithm of an amplitude may be from the usual: for all, for a knob's, and for one alone.
SPREAD_OF_ALL, SPREAD_OF_KNOB, SPREAD_OF_KERNEL, SPREAD_OF_NOISE = 0.7, 0.7, 0.9, 0.45
LARGEST = 0.5  # the logarithm of an amplitude
MOST_PAIRED = 10  # knobs; beyond that, a study has too few trials to tell which pair it is
CATEGORY_DISTANCE = 0.8  # between two unlike categories, where a whole ordered axis is 1
UNKNOWN_DISTANCE = 0.5  # from a value that has no coordinate to the middle of its axis


def distances(a: Floats, b: Floats, ordered: NDArray[np.bool_]) -> Floats:
    """By knob, row of `a` and row of `b`. An unknown value is a little off the middle of its axis."""
    left, right = a.T[:, :, None], b.T[:, None, :]
    gap = np.abs(np.nan_to_num(left, nan=0.5) - np.nan_to_num(right, nan=0.5))
    gap[~ordered] = CATEGORY_DISTANCE * (gap[~ordered] > 0)
    if np.isnan(a).any() or np.isnan(b).any():
        one_unknown = np.isnan(left) != np.isnan(right)
        gap = np.where(one_unknown & ordered[:, None, None], np.hypot(gap, UNKNOWN_DISTANCE), gap)
    return gap


def matern(gaps: Floats) -> Floats:
    """The correlation over gaps that are given in length scales."""
    scaled = math.sqrt(5) * gaps
    correlation: Floats = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
    return correlation


class Kernels:
    """The noise counts as the last kernel. Log amplitudes are linear in standard normal factors."""

    def __init__(self, domain: Domain) -> None:
        self._domain, knobs = domain, len(domain.axes)
        amounts = np.flatnonzero(domain.ordered)
        if knobs <= MOST_PAIRED:
            self._pairs, self._ridges = _pairs_of(np.arange(knobs)), _pairs_of(amounts)
        else:
            self._pairs = self._ridges = np.empty((0, 2), dtype=int)
        spans = domain.ratios(np.ones((1, knobs)))[0, self._ridges].sum(axis=1)
        self._ridge_lengths = RIDGE_LENGTH * np.maximum(spans, 1e-9)[:, None, None]
        crowding = (3 / max(3, knobs - 1)) ** 0.5  # a knob has as much to do with many others as with few
        kinds = [  # each with the knobs of each of its kernels, in the order of `between`
            (np.where(domain.ordered, CURVE, CATEGORY), np.arange(knobs)[:, None]),
            (STEPS, amounts[:, None]),
            (PAIR * crowding, self._pairs),
            (RIDGE * crowding, np.vstack([self._ridges, self._ridges])),
            (np.array([*INTERACTIONS.values()]), np.empty((len(INTERACTIONS), 0), dtype=int)),
        ]
        self._usual = np.log(np.concatenate([*(np.full(len(of), size) for size, of in kinds), [NOISE]]))
        by_knob = np.vstack([np.eye(knobs)[of].sum(axis=1) for _, of in kinds])
        count = len(by_knob)
        self.loadings = np.zeros((count + 1, count + knobs + 2))  # by kernel and factor
        self.loadings[:-1, :-1] = np.hstack(
            [np.full((count, 1), SPREAD_OF_ALL), SPREAD_OF_KNOB * by_knob, SPREAD_OF_KERNEL * np.eye(count)]
        )
        self.loadings[-1, -1] = SPREAD_OF_NOISE

    def variances(self, factors: Floats) -> Floats:
        variances: Floats = np.exp(2 * np.minimum(self._usual + factors @ self.loadings.T, LARGEST))
        return variances

    def between(self, a: Floats, b: Floats) -> Floats:
        """By kernel, row of `a` and row of `b`, at amplitude 1 and without the noise."""
        ordered = self._domain.ordered
        gaps = distances(a, b, ordered)
        curves = np.where(ordered[:, None, None], matern(gaps / CURVE_LENGTH), gaps == 0)
        moves = self._domain.ratios(a).T[:, :, None] - self._domain.ratios(b).T[:, None, :]
        first, second = moves[self._ridges.T] / self._ridge_lengths
        return np.concatenate(
            [
                curves,
                np.exp(-gaps[ordered] / STEP_LENGTH),
                curves[self._pairs[:, 0]] * curves[self._pairs[:, 1]],
                matern(np.abs(first + second)),
                matern(np.abs(first - second)),
                [(1 - undone * (1 - curves)).prod(axis=0) for undone in INTERACTIONS],
            ]
        )

    def among(self, coords: Floats) -> Floats:
        """The same between runs, with the noise."""
        return np.concatenate([self.between(coords, coords), np.eye(len(coords))[None]])


def _pairs_of(columns: NDArray[np.int_]) -> NDArray[np.int_]:
    return np.array(list(combinations(columns, 2)), dtype=int).reshape(-1, 2)
