"""A model of log time that knows how jobs get slow.

Time is a soft maximum of costs: a floor, and for each ordered knob one cost that falls as it grows (too few
workers) and one that rises (too many). So a few trials already show which knob is the bottleneck, and that
more of it stops helping. With c_j the logarithm of cost j, k its knob, and p one of SHARPNESS:

    y(x)   = log(sum_j exp(p * c_j(x))) / p + v . h(x) + g(x) + noise
    c_j(x) = slope_j * (x_k - knee_j) + b_j * (x_k - 1/2) + w_j . e(x)     (the floor: the last term only)

e(x) (`of_each`) holds a constant, the ordered coordinates and the categories; h(x) (`of_all`) a constant, the
values that are unknown and the levels of known switches. Both are scaled so that w_j and v are standard
normal. b_j has the deviation OWN_KNOB_DEVIATION, and g is a Gaussian process over the `Kernels`.
Beside their noise, run i has the variance error_i^2 + (FAR_ERROR * y_i)^2. One that was stopped at a bound
counts as BOUND_EXCESS beyond it, with BOUND_ERROR^2 more.

Knobs with a meaning start from `priors`. A known switch adds its expected effect to y, in place of two costs.
The sizes of a split model have the OVERHEADS as their costs, each along a product of sizes in place of x_k.

Each of MEMBERS members draws its own slopes, knees, noise and kernels. Around its current b and w, the soft
maximum is linear in them, with the shares q_j = softmax(p * c)_j as derivatives. That makes the member a
Gaussian process, with the mean m of `_linearised` and the covariance

    k(x, x') = sum_j q_j q'_j * (e . e' + OWN_KNOB_DEVIATION^2 * (x_k - 1/2) * (x'_k - 1/2)) + h . h' + k_g
    alpha    = K^-1 (y - m(X))                    K: k(X, X) plus the runs' variances
    mu(x)    = m(x) + k(x, X) alpha
    s(x)^2   = k(x, x) - k(x, X) K^-1 k(X, x)

Each of FIT_STEPS rounds takes a damped Gauss-Newton step in b and w. A member's weight is proportional to its
marginal likelihood to the power TEMPERING. Arrays are by member, point and cost.
"""

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model import priors
from kubectl_zentune.search.model.kernels import AMPLITUDE, Kernels

MEMBERS = 24
FIT_STEPS = 4
STEP_SIZE = 0.7
TEMPERING = 0.6  # so few members would otherwise stake all on one
SHARPNESS = (1.0, 2.0, 4.0)  # 1: the costs add up; more: they overlap, and the largest decides
SPLIT_SHARPNESS = (1.0,)  # what is sent between GPUs is mostly waited for

# Priors, for the logarithm of a cost over an axis of length 1.
FALL, RISE, SLOPE_SPREAD = 2.3, 1.7, 0.45  # too little of a thing mostly hurts more than too much
FALLS_UNTIL, RISES_FROM, KNEE_DEVIATION = 0.38, 1.25, 0.38  # where a cost equals the floor
LEVEL_DEVIATION, OWN_KNOB_DEVIATION, OTHER_KNOB_DEVIATION = 0.5, 0.5, 0.25
CATEGORY_DEVIATION = 0.3  # for each cost apart, so that a category has its own knees
OVERHEAD_SPAN = 3.0  # the logarithm of the growth that counts as such an axis
BESIDE_A_SPLIT = 1.5  # a model so large spends most time computing, so other knobs cost this much less
OVERHEAD_DEVIATION, OVERHEAD_SPREAD = 0.7, 0.2  # of its level, and of the logarithm of its slope
UNKNOWN_DEVIATION = 0.4  # the effect of a job's own value where it has no coordinate on the axis

NOISE, NOISE_SPREAD = 0.035, 0.45  # between runs, and how far its logarithm may be from that
FAR_ERROR = 0.04  # of the distance from the best: how slow a slow point is matters little
BOUND_EXCESS, BOUND_ERROR = 0.2, 0.15  # for a run that was stopped at a bound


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
        self.of_all = np.hstack([2 * ones, UNKNOWN_DEVIATION * np.isnan(coords), amounts * costs.deviations])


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
        self._costs, self._kernels = _Costs(domain), Kernels(domain, MEMBERS, rng)
        self._features = _Features(self._costs, coords)
        self._draw_members(rng)
        self._errors = errors**2 + (FAR_ERROR * losses) ** 2 + (BOUND_ERROR * is_bound) ** 2
        self._losses = np.tile(losses + BOUND_EXCESS * is_bound, (MEMBERS, 1))
        self._condition()
        for _ in range(FIT_STEPS):
            self._step()
            self._condition()
        distance = (self._alpha[:, :, 0] * (self._losses - self._mean)).sum(axis=1)
        likelihood = (np.linalg.slogdet(self._inverse)[1] - distance) / 2
        weights = np.exp(TEMPERING * (likelihood - likelihood.max()))
        self.weights: Floats = weights / weights.sum()

    def _draw_members(self, rng: np.random.Generator) -> None:
        knobs = int(self._costs.is_plain.sum())
        signs = np.repeat([0, -1, 1], [1, knobs, knobs])
        knees = rng.normal(
            np.where(signs < 0, FALLS_UNTIL, RISES_FROM), KNEE_DEVIATION, (MEMBERS, 1, len(signs))
        )
        self._slopes = signs * np.where(signs < 0, FALL, RISE) * rng.lognormal(0, SLOPE_SPREAD, knees.shape)
        self._levels = self._slopes * (0.5 - knees)
        if self._costs.is_split:
            self._levels -= BESIDE_A_SPLIT * abs(signs)
        overheads = (MEMBERS, 1, len(self._costs.levels))
        self._slopes = np.dstack([self._slopes, OVERHEAD_SPAN * rng.lognormal(0, OVERHEAD_SPREAD, overheads)])
        self._levels = np.dstack(
            [self._levels, rng.normal(self._costs.levels, OVERHEAD_DEVIATION, overheads)]
        )
        self._sharpness = np.resize(SPLIT_SHARPNESS if self._costs.is_split else SHARPNESS, (MEMBERS, 1, 1))
        self._noise = NOISE * rng.lognormal(0, NOISE_SPREAD, (MEMBERS, 1, 1))
        # What the fit adds to these guesses.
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

    def _covariance(self, features: _Features, shares: Floats) -> Floats:
        """Between these points and the runs."""
        known = self._features
        covariance: Floats = (shares @ self._shares.swapaxes(1, 2)) * (features.of_each @ known.of_each.T)
        along_own = (shares * features.own) @ (self._shares * known.own).swapaxes(1, 2)
        covariance += OWN_KNOB_DEVIATION**2 * along_own + features.of_all @ known.of_all.T
        return covariance + self._kernels.between(features.coords, known.coords)

    def _condition(self) -> None:
        self._mean, self._shares = self._linearised(self._features)
        variances = (self._noise**2 + self._errors) * np.eye(len(self._errors))
        self._inverse = np.linalg.inv(self._covariance(self._features, self._shares) + variances)
        self._alpha = self._inverse @ (self._losses - self._mean)[:, :, None]

    def _step(self) -> None:
        alpha, features = self._alpha * self._shares, self._features
        slopes = OWN_KNOB_DEVIATION**2 * (alpha * features.own).sum(axis=1, keepdims=True)
        self._added += STEP_SIZE * (features.of_each.T @ alpha - self._added)
        self._added_slopes += STEP_SIZE * (slopes - self._added_slopes)

    def condition_on(self, coords: Floats, losses: Floats) -> None:
        """Take losses, by member, as measured, without fitting again."""
        self._features = _Features(self._costs, np.vstack([self._features.coords, coords]))
        self._losses = np.hstack([self._losses, losses])
        self._errors = np.append(self._errors, np.zeros(len(coords)))
        self._condition()

    def predict(self, coords: Floats) -> tuple[Floats, Floats]:
        """Each member's mean and deviation of the true loss."""
        features = _Features(self._costs, coords)
        mean, shares = self._linearised(features)
        cross = self._covariance(features, shares)
        by_cost = (features.of_each**2).sum(axis=1, keepdims=True) + (OWN_KNOB_DEVIATION * features.own) ** 2
        prior = (shares**2 * by_cost).sum(axis=2) + (features.of_all**2).sum(axis=1) + AMPLITUDE**2
        variance = prior - ((cross @ self._inverse) * cross).sum(axis=2)
        return mean + (cross @ self._alpha)[:, :, 0], np.sqrt(np.maximum(variance, 1e-10))
