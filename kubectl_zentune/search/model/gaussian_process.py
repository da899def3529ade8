"""A small Gaussian process that learns how much each knob matters.

    M(r)     = (1 + sqrt(5) * r + 5 * r^2 / 3) * exp(-sqrt(5) * r)
    k(x, x') = amplitude^2 * prod_k (1 - relevance_k * (1 - M(d_k / length_k)))

A knob of low relevance changes little even from end to end, so what one trial shows about a knob carries over
to points that differ in others. d_k is |x_k - x'_k|, or CATEGORY_DISTANCE between two unlike categories.
With X the trials, K = k(X, X) + noise^2 * I, and c the mean of y:

    mu(x)  = c + k(x, X) K^-1 (y - c)
    s(x)^2 = amplitude^2 - k(x, X) K^-1 k(X, x)

The hyperparameters maximise the marginal likelihood times normal priors on their logarithms (on the log odds,
for relevance), by FIT_STEPS steps of Rprop.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.search.axis import Floats

# Priors, as (mean, deviation) of a logarithm; of the odds for relevance.
RELEVANCE = (1.0, 1.0)
LENGTH = (math.log(0.5), 0.5)
AMPLITUDE = (math.log(0.67), 0.4)
NOISE = (math.log(0.02), 1.0)

CATEGORY_DISTANCE = 0.8
UNKNOWN_DISTANCE = 0.5
FIT_STEPS = 16


def normal_cdf(z: Floats) -> Floats:
    """To 3e-4, which is ample for ranking points; numpy has no error function."""
    cdf: Floats = 1 / (1 + np.exp(-np.clip(1.5976 * z + 0.070566 * z**3, -600, 600)))
    return cdf


def expected_excess(z: Floats) -> Floats:
    """The mean of `max(0, z + N(0, 1))`; it stays positive far into the tail."""
    far = np.abs(z)
    density = np.exp(-0.5 * np.minimum(far, 35) ** 2) / math.sqrt(2 * math.pi)
    excess: Floats = np.maximum(z, 0) + density / (1 + 1.25 * far + far**2 * (1 - 1 / (2.2 + 0.12 * far**2)))
    return excess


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


@dataclass(frozen=True)
class Kernel:
    relevance: Floats
    length: Floats
    amplitude: float
    noise: float

    @classmethod
    def from_logs(cls, logs: Floats) -> Kernel:
        odds, length = np.exp(logs[:-2]).reshape(2, -1, 1, 1)
        return cls(odds / (1 + odds), length, math.exp(logs[-2]), math.exp(logs[-1]))

    def __call__(self, gaps: Floats) -> Floats:
        drop = self.relevance * (1 - matern(gaps / self.length))
        covariance: Floats = self.amplitude**2 * (1 - drop).prod(axis=0)
        return covariance


def _fit_kernel(gaps: Floats, losses: Floats) -> Kernel:
    """The most probable settings, by sign-based gradient steps, which need no tuning of their own."""
    knobs = len(gaps)
    centre, spread = np.array([RELEVANCE] * knobs + [LENGTH] * knobs + [AMPLITUDE, NOISE]).T
    logs, steps, before = centre.copy(), 0.3 * spread, np.zeros_like(centre)
    for _ in range(FIT_STEPS if len(losses) > 1 else 0):
        gradient = _likelihood_gradient(Kernel.from_logs(logs), gaps, losses) - (logs - centre) / spread**2
        steps *= np.where(gradient * before < 0, 0.5, 1.15)
        logs = np.clip(logs + steps * np.sign(gradient), centre - 4 * spread, centre + 4 * spread)
        before = gradient
    return Kernel.from_logs(logs)


def _likelihood_gradient(kernel: Kernel, gaps: Floats, losses: Floats) -> Floats:
    scaled = math.sqrt(5) * gaps / kernel.length
    decay = np.exp(-scaled)
    drop = kernel.relevance * (1 - (1 + scaled + scaled**2 / 3) * decay)
    covariance = kernel.amplitude**2 * (1 - drop).prod(axis=0)
    inverse = np.linalg.inv(covariance + kernel.noise**2 * np.eye(len(losses)))
    weights = inverse @ losses
    by_covariance = 0.5 * (np.outer(weights, weights) - inverse)
    shared = by_covariance * covariance / (1 - drop)
    by_relevance = -(shared * drop).sum(axis=(1, 2)) * (1 - kernel.relevance.ravel())
    by_length = (shared * scaled**2 * (1 + scaled) * decay).sum(axis=(1, 2)) * kernel.relevance.ravel() / 3
    rest = [2 * (by_covariance * covariance).sum(), 2 * kernel.noise**2 * np.trace(by_covariance)]
    return np.concatenate([by_relevance, by_length, rest])


class GaussianProcess:
    """The belief about a loss of which nothing is assumed. It answers as an ensemble of one member."""

    weights = np.ones(1)

    def __init__(self, ordered: NDArray[np.bool_], coords: Floats, losses: Floats) -> None:
        self._ordered, self._coords = ordered, coords
        self._prior = float(losses.mean())
        self._losses = losses - self._prior
        self._kernel = _fit_kernel(distances(coords, coords, ordered), self._losses)
        self._condition()

    def _condition(self) -> None:
        covariance = self._kernel(distances(self._coords, self._coords, self._ordered))
        self._inverse = np.linalg.inv(covariance + self._kernel.noise**2 * np.eye(len(covariance)))

    def condition_on(self, coords: Floats, losses: Floats) -> None:
        """Take losses as measured, without fitting again."""
        self._coords = np.vstack([self._coords, coords])
        self._losses = np.append(self._losses, losses - self._prior)
        self._condition()

    def predict(self, coords: Floats) -> tuple[Floats, Floats]:
        """The mean and the deviation of the true loss."""
        cross = self._kernel(distances(coords, self._coords, self._ordered))
        weights = cross @ self._inverse
        variance = self._kernel.amplitude**2 - (weights * cross).sum(axis=1)
        return (self._prior + weights @ self._losses)[None], np.sqrt(np.maximum(variance, 1e-10))[None]
