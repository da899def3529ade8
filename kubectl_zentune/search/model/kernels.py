"""The ways in which a job's time may depend on its knobs besides bottlenecks, each as a covariance.

Most are absent from any one job. Their sizes are learned, and a knob with no effect shrinks all its own.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model.gaussian_process import distances, matern

# The usual size of each kind of shape; 0.04 is 4% of the time.
CURVE = 0.04  # along one ordered knob
CATEGORY = 0.025
STEPS = 0.025  # jumps and teeth along one ordered knob, as where data begins to fit a cache
PAIR = 0.025  # one knob's effect depends on another
RIDGE = 0.03  # only the product or the ratio of two knobs counts, as with processes and threads
INTERACTIONS = {0.3: 0.05, 0.7: 0.015}  # of all knobs at once, by how much of it a change in one knob undoes
NOISE = 0.035  # between runs

CURVE_LENGTH, STEP_LENGTH, RIDGE_LENGTH = 0.9, 0.3, 0.4  # as shares of the whole way
# How far the logarithm of a size may be from the usual: for all together, for a knob's, and for one alone.
SPREAD_OF_ALL, SPREAD_OF_KNOB, SPREAD_OF_SHAPE, SPREAD_OF_NOISE = 0.7, 0.7, 0.9, 0.45
LARGEST = 0.5  # the logarithm of a size
MOST_PAIRED = 10  # knobs; beyond that, a study has too few trials to tell which pair it is


class Kernels:
    """The noise counts as the last shape. Log sizes are linear in standard normal factors."""

    def __init__(self, domain: Domain) -> None:
        self._domain, knobs = domain, len(domain.axes)
        amounts = np.flatnonzero(domain.ordered)
        self._pairs, self._ridges = (
            _pairs_of(some if knobs <= MOST_PAIRED else some[:0]) for some in (np.arange(knobs), amounts)
        )
        spans = domain.ratios(np.ones((1, knobs)))[0, self._ridges].sum(axis=1)
        self._ridge_lengths = RIDGE_LENGTH * np.maximum(spans, 1e-9)[:, None, None]
        crowding = (3 / max(3, knobs - 1)) ** 0.5  # a knob has as much to do with many others as with few
        kinds = [  # each with the knobs of each of its shapes, in the order of `between`
            (np.where(domain.ordered, CURVE, CATEGORY), np.arange(knobs)[:, None]),
            (STEPS, amounts[:, None]),
            (PAIR * crowding, self._pairs),
            (RIDGE * crowding, np.vstack([self._ridges, self._ridges])),
            (np.array([*INTERACTIONS.values()]), np.empty((len(INTERACTIONS), 0), dtype=int)),
        ]
        self._usual = np.log(np.concatenate([*(np.full(len(of), size) for size, of in kinds), [NOISE]]))
        by_knob = np.vstack([np.eye(knobs)[of].sum(axis=1) for _, of in kinds])
        count = len(by_knob)
        self.loadings = np.zeros((count + 1, count + knobs + 2))  # by shape and factor
        self.loadings[:-1, :-1] = np.hstack(
            [np.full((count, 1), SPREAD_OF_ALL), SPREAD_OF_KNOB * by_knob, SPREAD_OF_SHAPE * np.eye(count)]
        )
        self.loadings[-1, -1] = SPREAD_OF_NOISE

    def variances(self, factors: Floats) -> Floats:
        variances: Floats = np.exp(2 * np.minimum(self._usual + factors @ self.loadings.T, LARGEST))
        return variances

    def between(self, a: Floats, b: Floats) -> Floats:
        """By shape, row of `a` and row of `b`, at size 1 and without the noise."""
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

    def among(self, places: Floats) -> Floats:
        """The same between runs, with the noise."""
        return np.concatenate([self.between(places, places), np.eye(len(places))[None]])


def _pairs_of(columns: NDArray[np.int_]) -> NDArray[np.int_]:
    return np.array(list(combinations(columns, 2)), dtype=int).reshape(-1, 2)
