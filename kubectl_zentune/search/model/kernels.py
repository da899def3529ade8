"""How a job's time may depend on its knobs besides bottlenecks: the covariance of a Gaussian process.

    M(r) = (1 + sqrt(5) * r + 5 * r^2 / 3) * exp(-sqrt(5) * r)

With t_k the change in the logarithm of knob k's value, and T_k that from one end of its axis to the other,
the kernels C_i are:

    curve, for each knob           M(d_k / CURVE_LENGTH); for a category, 1 if equal and else 0
    steps, for each ordered knob   exp(-d_k / STEP_LENGTH)
    ridges, for each two ordered   M(|t_j + t_k| / L) and M(|t_j - t_k| / L), L = RIDGE_LENGTH * (T_j + T_k)

    k(x, x') = AMPLITUDE^2 * exp(-sum_i (a_i / AMPLITUDE)^2 * (1 - C_i))

So small effects add up, and knobs with large effects also act together. Each member draws its amplitudes
a_i around the usual ones. A knob's kernels share a factor, since one knob may have no effect at all.
"""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain

AMPLITUDE = 0.4  # of all kernels together
# The usual amplitude of each kind of kernel; 0.07 is 7% of the time.
CURVE = 0.07
STEPS = 0.06  # jumps and teeth, as where data begins to fit a cache
RIDGE = 0.03  # only the product or the ratio of two knobs counts, as with processes and threads
# How far the logarithm of an amplitude may be from the usual: for a knob's, and for one alone.
SPREAD_OF_KNOB, SPREAD_OF_KERNEL = 0.5, 0.6

CURVE_LENGTH, STEP_LENGTH, RIDGE_LENGTH = 0.9, 0.3, 0.4  # as shares of the whole way
MOST_PAIRED = 10  # knobs; beyond that, a study has too few trials to tell which ridge it is
FEW_OTHERS = 3  # knobs; a knob has as much to do with many others as with so few
CATEGORY_DISTANCE = 0.8  # between two unlike categories, where a whole ordered axis is 1
UNKNOWN_DISTANCE = 0.5  # from a value that has no coordinate to the middle of its axis


def distances(a: Floats, b: Floats, ordered: NDArray[np.bool_]) -> Floats:
    """By knob, row of `a` and row of `b`. An unknown value is a little off the middle of its axis."""
    left, right = a.T[:, :, None], b.T[:, None, :]
    gap = np.abs(np.nan_to_num(left, nan=0.5) - np.nan_to_num(right, nan=0.5))
    gap[~ordered] = CATEGORY_DISTANCE * (gap[~ordered] > 0)
    one_unknown = np.isnan(left) != np.isnan(right)
    return np.where(one_unknown & ordered[:, None, None], np.hypot(gap, UNKNOWN_DISTANCE), gap)


def _matern(gaps: Floats) -> Floats:
    """The correlation over gaps that are given in length scales."""
    scaled = math.sqrt(5) * gaps
    correlation: Floats = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
    return correlation


class Kernels:
    def __init__(self, domain: Domain, members: int, rng: np.random.Generator) -> None:
        self._domain, knobs = domain, len(domain.axes)
        ordered = np.flatnonzero(domain.ordered)
        pairs = list(combinations(ordered, 2)) if knobs <= MOST_PAIRED else []
        self._ridges = np.array(pairs, dtype=int).reshape(-1, 2)
        spans = domain.ratios(np.ones((1, knobs)))[0, self._ridges].sum(axis=1)
        self._ridge_lengths = RIDGE_LENGTH * np.maximum(spans, 1e-9)[:, None, None]
        of_knob = rng.lognormal(0, SPREAD_OF_KNOB, (members, knobs))
        crowding = math.sqrt(FEW_OTHERS / max(FEW_OTHERS, knobs - 1))
        ridges = RIDGE * crowding * of_knob[:, self._ridges].prod(axis=2)
        usual = np.hstack([CURVE * of_knob, STEPS * of_knob[:, ordered], ridges, ridges])
        self._rates = (usual * rng.lognormal(0, SPREAD_OF_KERNEL, usual.shape) / AMPLITUDE) ** 2

    def between(self, a: Floats, b: Floats) -> Floats:
        """By member, row of `a` and row of `b`."""
        ordered = self._domain.ordered
        gaps = distances(a, b, ordered)
        moves = self._domain.ratios(a).T[:, :, None] - self._domain.ratios(b).T[:, None, :]
        first, second = moves[self._ridges.T] / self._ridge_lengths
        kernels = [
            np.where(ordered[:, None, None], _matern(gaps / CURVE_LENGTH), gaps == 0),
            np.exp(-gaps[ordered] / STEP_LENGTH),
            _matern(np.abs(first + second)),
            _matern(np.abs(first - second)),
        ]
        covariance: Floats = AMPLITUDE**2 * np.exp(np.tensordot(self._rates, np.concatenate(kernels) - 1, 1))
        return covariance
