"""A model of log time that knows how jobs get slow.

Time is a soft maximum of costs: a floor, and for each ordered knob one cost that falls as it grows (too few
workers) and one that rises (too many). So a few trials already show which knob is the bottleneck, and that
more of it stops helping. With c_j the logarithm of cost j, k its knob, and p one of SHARPNESS:

    y(x)   = log(sum_j exp(p * c_j(x))) / p + v . h(x) + g(x) + noise
    c_j(x) = slope_j * (x_k - knee_j) + b_j * (x_k - 1/2) + w_j . e(x)     (the floor: the last term only)

e(x) (`of_each`) holds a constant, the ordered coordinates and the categories; h(x) (`of_all`) a constant, the
values that are unknown, the levels of known switches and the categories. Both are scaled so that w_j and v
are standard normal. b_j has the deviation OWN_KNOB_DEVIATION, and g is a Gaussian process over the `Kernels`.
Beside their noise, run i has the variance error_i^2 + (FAR_ERROR * y_i)^2, and BOUND_ERROR^2 more if it was
stopped at a bound.

Knobs with a meaning start from `priors`. A known switch adds its expected effect to y, in place of two costs.
The sizes of a split model have the OVERHEADS as their costs, each along a product of sizes in place of x_k.

Each of MEMBERS members draws its own slopes, knees and kernel amplitudes. Around its current b and w, the
soft maximum is linear in them, with the shares q_j = softmax(p * c)_j as derivatives. That makes the member a
Gaussian process, with the mean m of `_linearised` and the covariance

    k(x, x') = sum_j q_j q'_j * (e . e' + OWN_KNOB_DEVIATION^2 * (x_k - 1/2) * (x'_k - 1/2)) + h . h' + k_g
    alpha    = K^-1 (y - m(X))                    K: k(X, X) plus the runs' variances
    mu(x)    = m(x) + k(x, X) alpha
    s(x)^2   = k(x, x) - k(x, X) K^-1 k(X, x)

Each of FIT_STEPS rounds takes a damped Gauss-Newton step in b and w, and a step up the posterior in the
kernels' factors f. A stopped run is censored: its y moves halfway to the mean of its leave-one-out
prediction, truncated at the bound. A member's weight is proportional to

    exp(TEMPERING * (log marginal likelihood - |f - f_drawn|^2 / 4))

Arrays are by member, point and cost.
"""

from __future__ import annotations

import math

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model import priors
from kubectl_zentune.search.model.kernels import Kernels

MEMBERS = 18
FIT_STEPS = 6
STEP_SIZE = 0.7
AT_ONCE = 100  # points; with many knobs, all their kernels would take hundreds of megabytes
TEMPERING = 0.6  # so few members would otherwise stake all on one
SHARPNESS = (1.0, 2.0, 4.0)  # 1: the costs add up; more: they overlap, and the largest decides
SPLIT_SHARPNESS = (1.0,)

# Priors, for the logarithm of a cost over an axis of length 1.
STEEPNESS = 2.2
FALLS_UNTIL, RISES_FROM, KNEE_DEVIATION = 0.2, 1.0, 0.35  # where a cost equals the floor
LEVEL_DEVIATION, OWN_KNOB_DEVIATION, OTHER_KNOB_DEVIATION = 0.5, 0.8, 0.2
CATEGORY_DEVIATION = 0.11
OVERHEAD_SPAN = 3.0  # the logarithm of the growth that counts as such an axis
BESIDE_A_SPLIT = 1.5  # a model so large spends most time computing, so other knobs cost this much less
OVERHEAD_DEVIATION = 0.7  # of its level
UNKNOWN_DEVIATION = 0.4  # the effect of a job's own value where it has no coordinate on the axis

GUESS_DEVIATION = 0.7  # of the factors behind the kernels' amplitudes
FAR_ERROR = 0.05  # of the distance from the best: how slow a slow point is matters little
BOUND_EXCESS, BOUND_ERROR = 0.15, 0.1  # for a run that was stopped at a bound


class _Costs:
    """Which costs a job has: the floor, two for each plain knob, and the overheads of a split model."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        roles = [meaning.role for meaning in domain.meanings.values()]
        self.is_split = any(role in priors.SPLITS for role in roles)
        overheads = [each for each in priors.OVERHEADS if self.is_split and each.powers.keys() & roles]
        self.levels = np.array([each.level for each in overheads])
        self.powers = np.array([[each.powers.get(role, 0.0) for each in overheads] for role in roles])
        self.powers = self.powers.reshape(len(roles), len(overheads))
        self.effects = np.array([priors.EFFECTS[role].time for role in roles])
        self.deviations = np.array([priors.EFFECTS[role].time_deviation for role in roles])
        self.is_plain = domain.ordered.copy()
        for column, meaning in domain.meanings.items():
            if self.is_split or meaning.levels:
                self.is_plain[column] = False


class _Features:
    """Points, as the features that the costs depend on."""

    def __init__(self, costs: _Costs, coords: Floats) -> None:
        self.coords, domain = coords, costs.domain
        amounts = domain.amounts(coords)
        plain = np.nan_to_num(coords[:, costs.is_plain], nan=0.5) - 0.5
        offsets = np.nan_to_num(coords[:, domain.ordered], nan=0.5) - 0.5
        ones = np.ones((len(coords), 1))
        categories = [
            CATEGORY_DEVIATION * (coords[:, [column]] == np.arange(axis.size or 0))
            for column, axis in enumerate(domain.axes.values())
            if not axis.ordered
        ]
        # What each cost grows along.
        self.own = np.hstack([np.zeros_like(ones), plain, plain, amounts @ costs.powers / OVERHEAD_SPAN])
        self.expected = amounts @ costs.effects
        self.of_each = np.hstack([LEVEL_DEVIATION * ones, OTHER_KNOB_DEVIATION * offsets, *categories])
        self.of_all = np.hstack(
            [2 * ones, UNKNOWN_DEVIATION * np.isnan(coords), amounts * costs.deviations, *categories]
        )


class Bottlenecks:
    """`losses` start at zero. Where `is_bound`, the true loss is that or more."""

    def __init__(
        self,
        domain: Domain,
        coords: Floats,
        losses: Floats,
        errors: Floats,
        is_bound: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._costs, self._kernels = _Costs(domain), Kernels(domain)
        self._features = _Features(self._costs, coords)
        self._gram = self._kernels.among(coords)
        self._draw_members(rng)
        self._errors = errors**2 + (FAR_ERROR * losses) ** 2 + (BOUND_ERROR * is_bound) ** 2
        self._losses = np.tile(losses + BOUND_EXCESS * is_bound, (MEMBERS, 1))
        for _ in range(FIT_STEPS):
            self._condition()
            self._impute(losses, is_bound)
            self._step_costs()
            self._step_amplitudes()
        self._condition()
        fit = self._log_likelihood() - (self._added_factors**2).sum(axis=1) / 4
        fit += self._impute(losses, is_bound)
        weights = np.exp(TEMPERING * (fit - fit.max()))
        self.weights: Floats = weights / weights.sum()

    def _draw_members(self, rng: np.random.Generator) -> None:
        knobs = int(self._costs.is_plain.sum())
        signs = np.repeat([0, -1, 1], [1, knobs, knobs])
        knees = rng.normal(
            np.where(signs < 0, FALLS_UNTIL, RISES_FROM), KNEE_DEVIATION, (MEMBERS, 1, len(signs))
        )
        self._slopes = STEEPNESS * signs * rng.lognormal(0, 0.3, knees.shape)
        self._levels = self._slopes * (0.5 - knees)
        if self._costs.is_split:
            self._levels -= BESIDE_A_SPLIT * abs(signs)
        overheads = (MEMBERS, 1, len(self._costs.levels))
        self._slopes = np.dstack([self._slopes, OVERHEAD_SPAN * rng.lognormal(0, 0.2, overheads)])
        self._levels = np.dstack(
            [self._levels, rng.normal(self._costs.levels, OVERHEAD_DEVIATION, overheads)]
        )
        self._sharpness = np.resize(SPLIT_SHARPNESS if self._costs.is_split else SHARPNESS, (MEMBERS, 1, 1))
        self._factors = GUESS_DEVIATION * rng.normal(size=(MEMBERS, self._kernels.loadings.shape[1]))
        # What the fit adds to these guesses.
        self._added_factors = np.zeros_like(self._factors)
        self._added_slopes = np.zeros_like(self._slopes)
        self._added = np.zeros((MEMBERS, self._features.of_each.shape[1], self._slopes.shape[2]))

    def _linearised(self, features: _Features) -> tuple[Floats, Floats]:
        """The prior mean as seen from the fit, and each cost's share of the time."""
        added = self._added_slopes * features.own + features.of_each @ self._added
        sharpened = self._sharpness * (self._levels + self._slopes * features.own + added)
        top = sharpened.max(axis=2, keepdims=True)
        parts = np.exp(sharpened - top)
        total = parts.sum(axis=2, keepdims=True)
        shares = parts / total
        soft_maximum = ((top + np.log(total)) / self._sharpness)[:, :, 0]
        return soft_maximum + features.expected - (shares * added).sum(axis=2), shares

    def _cost_covariance(self, features: _Features, shares: Floats) -> Floats:
        known = self._features
        covariance: Floats = (shares @ self._shares.swapaxes(1, 2)) * (features.of_each @ known.of_each.T)
        covariance += (shares * features.own) @ (OWN_KNOB_DEVIATION**2 * self._shares * known.own).swapaxes(
            1, 2
        )
        covariance += features.of_all @ known.of_all.T
        return covariance

    def _condition(self) -> None:
        self._mean, self._shares = self._linearised(self._features)
        self._variances = self._kernels.variances(self._factors + self._added_factors)
        explained = self._cost_covariance(self._features, self._shares) + np.diag(self._errors)
        self._inverse = np.linalg.inv(explained + np.tensordot(self._variances, self._gram, 1))

    @property
    def _alpha(self) -> Floats:
        return self._inverse @ (self._losses - self._mean)[:, :, None]

    def _step_costs(self) -> None:
        alpha, features = self._alpha * self._shares, self._features
        slopes = OWN_KNOB_DEVIATION**2 * (alpha * features.own).sum(axis=1, keepdims=True)
        self._added += STEP_SIZE * (features.of_each.T @ alpha - self._added)
        self._added_slopes += STEP_SIZE * (slopes - self._added_slopes)

    def _step_amplitudes(self) -> None:
        """A step up the posterior, shorter for a factor that the runs pin down."""
        alpha, loadings = self._alpha, self._kernels.loadings
        seen, expected = (
            self._variances * np.tensordot(matrices, self._gram, ((1, 2), (1, 2)))
            for matrices in (alpha * alpha.swapaxes(1, 2), self._inverse)
        )
        gradient = (seen - expected) @ loadings - self._added_factors
        curvature = 1 + 2 * expected @ loadings**2
        self._added_factors += STEP_SIZE * np.clip(gradient / curvature, -1, 1)

    def _log_likelihood(self) -> Floats:
        distance = (self._alpha[:, :, 0] * (self._losses - self._mean)).sum(axis=1)
        likelihood: Floats = (np.linalg.slogdet(self._inverse)[1] - distance) / 2
        return likelihood

    def _impute(self, bounds: Floats, is_bound: Floats) -> Floats:
        """Move each stopped run toward what the other runs predict beyond its bound.

        Returns what to add to each member's log likelihood, which took the guesses for measurements.
        """
        if not is_bound.any():
            return np.zeros(MEMBERS)
        deviation = np.einsum("mii->mi", self._inverse) ** -0.5
        residual = self._alpha[:, :, 0] * deviation
        z = np.maximum((self._losses - bounds) / deviation - residual, -3)
        likely = bounds + deviation * expected_excess(z) / _normal_cdf(z)
        self._losses += is_bound * (likely - self._losses) / 2
        correction: Floats = (np.log(deviation * _normal_cdf(z)) + residual**2 / 2) @ is_bound
        return correction

    def condition_on(self, coords: Floats, losses: Floats) -> None:
        """Take losses, by member, as measured, without fitting again."""
        self._features = _Features(self._costs, np.vstack([self._features.coords, coords]))
        self._losses = np.hstack([self._losses, losses])
        self._errors = np.append(self._errors, np.zeros(len(coords)))
        self._gram = self._kernels.among(self._features.coords)
        self._condition()

    def predict(self, coords: Floats) -> tuple[Floats, Floats]:
        """Each member's mean and deviation of the true loss."""
        features = _Features(self._costs, coords)
        mean, shares = self._linearised(features)
        variances = self._variances[:, :-1]  # the true loss has no noise
        cross = self._cost_covariance(features, shares)
        for start in range(0, len(coords), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            cross[:, some] += np.tensordot(
                variances, self._kernels.between(coords[some], self._features.coords), 1
            )
        by_cost = (features.of_each**2).sum(axis=1, keepdims=True) + (OWN_KNOB_DEVIATION * features.own) ** 2
        prior = (shares**2 * by_cost).sum(axis=2) + (features.of_all**2).sum(axis=1)
        prior += variances.sum(axis=1, keepdims=True)
        variance = prior - ((cross @ self._inverse) * cross).sum(axis=2)
        return mean + (cross @ self._alpha)[:, :, 0], np.sqrt(np.maximum(variance, 1e-10))


def _normal_cdf(z: Floats) -> Floats:
    """To 3e-4, which is ample for ranking points; numpy has no error function."""
    cdf: Floats = 1 / (1 + np.exp(-np.clip(1.5976 * z + 0.070566 * z**3, -600, 600)))
    return cdf


def expected_excess(z: Floats) -> Floats:
    """The mean of `max(0, z + N(0, 1))`; it stays positive far into the tail."""
    far = np.abs(z)
    density = np.exp(-0.5 * np.minimum(far, 35) ** 2) / math.sqrt(2 * math.pi)
    excess: Floats = np.maximum(z, 0) + density / (1 + 1.25 * far + far**2 * (1 - 1 / (2.2 + 0.12 * far**2)))
    return excess
