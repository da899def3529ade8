"""A model of log time that knows how jobs get slow.

Time is a soft maximum of costs: a floor, and for each ordered knob one cost that falls as it grows (too few
workers) and one that rises (too many). So a few trials already tell which knob is the bottleneck, and that
more of it stops helping. A Gaussian process on top takes the other `Kernels`.

The costs and the shapes' sizes are uncertain, so several members start from different guesses. Each is fitted
by Gauss-Newton steps, and is then a Gaussian process around its fit. Arrays are by member, place and cost.
"""

from __future__ import annotations

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model.gaussian_process import expected_excess, normal_cdf
from kubectl_zentune.search.model.kernels import Kernels

MEMBERS = 18
FIT_STEPS = 6
STEP_SIZE = 0.7
AT_ONCE = 100  # places; with many knobs, all their shapes would take hundreds of megabytes
TEMPER = 0.6  # so few members would otherwise stake all on one
SHARPNESS = (1.0, 2.0, 4.0)  # 1: the costs add up; more: they overlap, and the largest decides

# Priors, for the logarithm of a cost over an axis of length 1.
STEEPNESS = 2.2
FALLS_UNTIL, RISES_FROM, KNEE_DEVIATION = 0.2, 1.0, 0.35  # where a cost equals the floor
LEVEL_DEVIATION, OWN_KNOB_DEVIATION, OTHER_KNOB_DEVIATION = 0.5, 0.8, 0.2
CATEGORY_DEVIATION = 0.11
UNKNOWN_DEVIATION = 0.4  # the effect of a job's own value where it has no place on the axis

GUESS_DEVIATION = 0.7  # of the factors behind the shapes' sizes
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
        self._domain, self._sites, self._shapes = domain, _Sites(domain, places), Kernels(domain)
        self._among = self._shapes.among(places)
        self._draw_members(rng)
        self._errors = errors**2 + (FAR_ERROR * losses) ** 2 + (BOUND_ERROR * is_bound) ** 2
        self._losses = np.tile(losses + BOUND_EXCESS * is_bound, (MEMBERS, 1))
        for _ in range(FIT_STEPS):
            self._condition()
            self._impute(losses, is_bound)
            self._step_costs()
            self._step_sizes()
        self._condition()
        fit = self._log_likelihood() - (self._added_factors**2).sum(axis=1) / 4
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
        self._factors = GUESS_DEVIATION * rng.normal(size=(MEMBERS, self._shapes.loadings.shape[1]))
        # What the fit adds to these guesses.
        self._added_factors = np.zeros_like(self._factors)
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

    def _condition(self) -> None:
        self._mean, self._shares = self._linearised(self._sites)
        self._variances = self._shapes.variances(self._factors + self._added_factors)
        explained = self._cost_covariance(self._sites, self._shares) + np.diag(self._errors)
        self._inverse = np.linalg.inv(explained + np.tensordot(self._variances, self._among, 1))

    @property
    def _pull(self) -> Floats:
        return self._inverse @ (self._losses - self._mean)[:, :, None]

    def _step_costs(self) -> None:
        pull, sites = self._pull * self._shares, self._sites
        slopes = OWN_KNOB_DEVIATION**2 * (pull * sites.own).sum(axis=1, keepdims=True)
        self._added += STEP_SIZE * (sites.of_each.T @ pull - self._added)
        self._added_slopes += STEP_SIZE * (slopes - self._added_slopes)

    def _step_sizes(self) -> None:
        """A step up the posterior, shorter for a factor that the runs pin down."""
        pull, loadings = self._pull, self._shapes.loadings
        seen, expected = (
            self._variances * np.tensordot(matrices, self._among, ((1, 2), (1, 2)))
            for matrices in (pull * pull.swapaxes(1, 2), self._inverse)
        )
        slope = (seen - expected) @ loadings - self._added_factors
        bend = 1 + 2 * expected @ loadings**2
        self._added_factors += STEP_SIZE * np.clip(slope / bend, -1, 1)

    def _log_likelihood(self) -> Floats:
        distance = (self._pull[:, :, 0] * (self._losses - self._mean)).sum(axis=1)
        likelihood: Floats = (np.linalg.slogdet(self._inverse)[1] - distance) / 2
        return likelihood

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

    def condition_on(self, places: Floats, losses: Floats) -> None:
        """Take losses, by member, as measured, without fitting again."""
        self._sites = _Sites(self._domain, np.vstack([self._sites.places, places]))
        self._losses = np.hstack([self._losses, losses])
        self._errors = np.append(self._errors, np.zeros(len(places)))
        self._among = self._shapes.among(self._sites.places)
        self._condition()

    def predict(self, places: Floats) -> tuple[Floats, Floats]:
        """Each member's mean and deviation of the true loss."""
        sites = _Sites(self._domain, places)
        mean, shares = self._linearised(sites)
        variances = self._variances[:, :-1]  # the true loss has no noise
        cross = self._cost_covariance(sites, shares)
        for start in range(0, len(places), AT_ONCE):
            some = slice(start, start + AT_ONCE)
            cross[:, some] += np.tensordot(
                variances, self._shapes.between(places[some], self._sites.places), 1
            )
        by_cost = (sites.of_each**2).sum(axis=1, keepdims=True) + (OWN_KNOB_DEVIATION * sites.own) ** 2
        prior = (shares**2 * by_cost).sum(axis=2) + (sites.of_all**2).sum(axis=1)
        prior += variances.sum(axis=1, keepdims=True)
        variance = prior - ((cross @ self._inverse) * cross).sum(axis=2)
        return mean + (cross @ self._pull)[:, :, 0], np.sqrt(np.maximum(variance, 1e-10))
