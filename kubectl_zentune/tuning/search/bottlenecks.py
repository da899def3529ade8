"""A model of log time that knows how jobs get slow.

Time is a soft maximum of costs: a floor, and for each ordered knob one cost that falls as it grows (too few
workers) and one that rises (too many). So a few trials already tell which knob is the bottleneck, and that
more of it stops helping. A Gaussian process on top takes whatever has another shape.

The costs' parameters are uncertain, so several members start from different guesses. Each is fitted by
Gauss-Newton steps, and is then a Gaussian process around its fit. Arrays are by member, place and cost.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from kubectl_zentune.tuning.search.axis import Floats
from kubectl_zentune.tuning.search.domain import Domain
from kubectl_zentune.tuning.search.process import Kernel, distances, expected_excess, normal_cdf

MEMBERS = 18
FIT_STEPS = 5
STEP_SIZE = 0.7
TEMPER = 0.6  # so few members would otherwise stake all on one
SHARPNESS = (1.0, 2.0, 4.0)  # 1: the costs add up; more: they overlap, and the largest decides

# Priors, for the logarithm of a cost over an axis of length 1.
STEEPNESS = 3.0
FALLS_UNTIL, RISES_FROM, KNEE_DEVIATION = 0.2, 1.0, 0.35  # where a cost equals the floor
LEVEL_DEVIATION, OWN_KNOB_DEVIATION, OTHER_KNOB_DEVIATION = 0.7, 1.0, 0.3
CATEGORY_DEVIATION = 0.15
UNKNOWN_DEVIATION = 0.4  # the effect of a job's own value where it has no place on the axis

# Sizes of what the costs cannot explain, and of the noise between runs, with their prior chances.
MISFITS = {0.06: 0.4, 0.15: 0.4, 0.4: 0.2}
NOISES = {0.02: 0.3, 0.04: 0.45, 0.08: 0.17, 0.16: 0.08}
MISFIT_SHAPE = Kernel(relevance=np.array(0.3), length=np.array(0.6), amplitude=1.0, noise=0.0)
FAR_ERROR = 0.05  # of the distance from the best: how slow a slow point is matters little
BOUND_EXCESS, BOUND_ERROR = 0.15, 0.1  # for a run that was stopped at a bound


class _Sites:
    """Places, as the features that the costs depend on."""

    def __init__(self, domain: Domain, places: Floats) -> None:
        self.places = places
        offsets = np.nan_to_num(places[:, domain.ordered], nan=0.5) - 0.5
        ones = np.ones((len(places), 1))
        categories = [
            CATEGORY_DEVIATION * (places[:, [column]] == np.arange(axis.size or 0))
            for column, axis in enumerate(domain.axes.values())
            if not axis.ordered
        ]
        self.own = np.hstack([0 * ones, offsets, offsets])  # of the knob that each cost belongs to
        self.of_each = np.hstack([LEVEL_DEVIATION * ones, OTHER_KNOB_DEVIATION * offsets, *categories])
        self.of_all = np.hstack([2 * ones, UNKNOWN_DEVIATION * np.isnan(places), *categories])


class Bottlenecks:
    """`losses` start at zero. Where `is_bound`, the true loss is that or more."""

    def __init__(
        self,
        domain: Domain,
        places: Floats,
        losses: Floats,
        errors: Floats,
        is_bound: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._domain, self._sites = domain, _Sites(domain, places)
        self._draw_members(rng)
        self._errors = errors**2 + (FAR_ERROR * losses) ** 2 + (BOUND_ERROR * is_bound) ** 2
        self._losses = np.tile(losses + BOUND_EXCESS * is_bound, (MEMBERS, 1))
        self._misfit, self._noise = np.full((MEMBERS, 1, 1), 0.15), np.full((MEMBERS, 1, 1), 0.04)
        for _ in range(FIT_STEPS):
            self._condition()
            self._impute(losses, is_bound)
            self._step()
        self._condition()
        fit = self._draw_scales(rng)
        self._condition()
        fit += self._impute(losses, is_bound)
        weights = np.exp(TEMPER * (fit - fit.max()))
        self.weights: Floats = weights / weights.sum()

    def _draw_members(self, rng: np.random.Generator) -> None:
        knobs = int(self._domain.ordered.sum())
        signs = np.repeat([0, -1, 1], [1, knobs, knobs])
        knees = rng.normal(
            np.where(signs < 0, FALLS_UNTIL, RISES_FROM), KNEE_DEVIATION, (MEMBERS, 1, len(signs))
        )
        self._slopes = STEEPNESS * signs * rng.lognormal(0, 0.3, knees.shape)
        self._levels = self._slopes * (0.5 - knees)
        self._sharpness = np.resize(SHARPNESS, (MEMBERS, 1, 1))
        # What the fit adds to these guesses.
        self._added_slopes = np.zeros_like(self._slopes)
        self._added = np.zeros((MEMBERS, self._sites.of_each.shape[1], len(signs)))

    def _linearised(self, sites: _Sites) -> tuple[Floats, Floats]:
        """The prior mean as seen from the fit, and each cost's share of the time."""
        added = self._added_slopes * sites.own + sites.of_each @ self._added
        sharpened = self._sharpness * (self._levels + self._slopes * sites.own + added)
        top = sharpened.max(axis=2, keepdims=True)
        parts = np.exp(sharpened - top)
        total = parts.sum(axis=2, keepdims=True)
        shares = parts / total
        return ((top + np.log(total)) / self._sharpness)[:, :, 0] - (shares * added).sum(axis=2), shares

    def _cost_covariance(self, sites: _Sites, shares: Floats) -> Floats:
        known = self._sites
        covariance: Floats = (shares @ self._shares.swapaxes(1, 2)) * (sites.of_each @ known.of_each.T)
        covariance += (shares * sites.own) @ (OWN_KNOB_DEVIATION**2 * self._shares * known.own).swapaxes(1, 2)
        covariance += sites.of_all @ known.of_all.T
        return covariance

    def _misfit_covariance(self, sites: _Sites) -> Floats:
        return MISFIT_SHAPE(distances(sites.places, self._sites.places, self._domain.ordered))

    def _condition(self) -> None:
        self._mean, self._shares = self._linearised(self._sites)
        self._explained = self._cost_covariance(self._sites, self._shares) + np.diag(self._errors)
        rest = self._misfit**2 * self._misfit_covariance(self._sites) + self._noise**2 * np.eye(
            len(self._errors)
        )
        self._inverse = np.linalg.inv(self._explained + rest)

    @property
    def _pull(self) -> Floats:
        return self._inverse @ (self._losses - self._mean)[:, :, None]

    def _step(self) -> None:
        pull, sites = self._pull * self._shares, self._sites
        slopes = OWN_KNOB_DEVIATION**2 * (pull * sites.own).sum(axis=1, keepdims=True)
        self._added += STEP_SIZE * (sites.of_each.T @ pull - self._added)
        self._added_slopes += STEP_SIZE * (slopes - self._added_slopes)

    def _impute(self, bounds: Floats, is_bound: Floats) -> Floats:
        """Move each stopped run toward what the other runs predict beyond its bound.

        Returns what to add to each member's log likelihood, which took the guesses for measurements.
        """
        if not is_bound.any():
            return np.zeros(MEMBERS)
        deviation = np.einsum("mii->mi", self._inverse) ** -0.5
        surprise = self._pull[:, :, 0] * deviation
        z = np.maximum((self._losses - bounds) / deviation - surprise, -3)
        likely = bounds + deviation * expected_excess(z) / normal_cdf(z)
        self._losses += is_bound * (likely - self._losses) / 2
        correction: Floats = (np.log(deviation * normal_cdf(z)) + surprise**2 / 2) @ is_bound
        return correction

    def _draw_scales(self, rng: np.random.Generator) -> Floats:
        """Give each member a misfit and a noise, by how well they fit. Returns its log likelihood."""
        scales = np.array(list(product(MISFITS, NOISES)))
        shape, residue = self._misfit_covariance(self._sites), (self._losses - self._mean)[:, :, None]
        fits = np.empty((len(scales), MEMBERS))
        for index, (misfit, noise) in enumerate(scales):
            covariance = self._explained + misfit**2 * shape + noise**2 * np.eye(len(shape))
            distance = (residue * np.linalg.solve(covariance, residue)).sum(axis=(1, 2))
            prior = np.log(MISFITS[misfit] * NOISES[noise])
            fits[index] = prior - (distance + np.linalg.slogdet(covariance)[1]) / 2
        drawn = scales[(fits + rng.gumbel(size=fits.shape)).argmax(axis=0)]
        self._misfit, self._noise = drawn.T[:, :, None, None]
        total: Floats = np.logaddexp.reduce(fits, axis=0)
        return total

    def suppose(self, places: Floats, losses: Floats) -> None:
        """Take losses, by member, as measured, without fitting again."""
        self._sites = _Sites(self._domain, np.vstack([self._sites.places, places]))
        self._losses = np.hstack([self._losses, losses])
        self._errors = np.append(self._errors, np.zeros(len(places)))
        self._condition()

    def predict(self, places: Floats) -> tuple[Floats, Floats]:
        """Each member's mean and deviation of the true loss."""
        sites = _Sites(self._domain, places)
        mean, shares = self._linearised(sites)
        cross = self._cost_covariance(sites, shares) + self._misfit**2 * self._misfit_covariance(sites)
        by_cost = (sites.of_each**2).sum(axis=1, keepdims=True) + (OWN_KNOB_DEVIATION * sites.own) ** 2
        prior = (shares**2 * by_cost).sum(axis=2) + (sites.of_all**2).sum(axis=1) + self._misfit[:, 0] ** 2
        variance = prior - ((cross @ self._inverse) * cross).sum(axis=2)
        return mean + (cross @ self._pull)[:, :, 0], np.sqrt(np.maximum(variance, 1e-10))
