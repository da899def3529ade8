"""The probability that a point runs at all, learned from the trials that did not.

Running out of memory and crashing are modelled apart. After n crashes, all were accidents with the
probability ACCIDENT^n:

    p(x) = P_memory(x) * (ACCIDENT^n + (1 - ACCIDENT^n) * P_crash(x))
    P(x) = trust * P_planes(x) + (1 - trust) * P_near(x), or 1 with no such failure

Memory is a product of a few knobs, so in their logarithms u(x) the failures lie beyond a hyperplane. For its
normal w, `safe` is the highest load w . u of a trial that ran, and `limit` the lowest of one that failed. The
true threshold is uniform between the two. PLANES normals are sampled by Metropolis steps, with

    likelihood(w) = softplus((limit - safe) / (|w|_1 * SOFTNESS) - 3)
    P_planes(x)   = the mean of clip((limit - w . u(x)) / (limit - safe), 0, 1), over those with limit > safe
    trust         = min(MOST_TRUST, 2 * the share of normals with limit > safe)

Failures that no hyperplane explains are left to inverse distance weighting:

    P_near(x) = (1 + N_ran) / (1 + N_ran + N_failed)      N = sum over trials of (sum_k d_k^2 + 0.01)^-2
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.model.gaussian_process import distances
from kubectl_zentune.search.observations import SearchState

PRIOR_DRAWS = 1000
PLANES = 64
METROPOLIS_STEPS = 70
SOFTNESS = 0.005
TAKES_MEMORY = 0.6  # the chance that a knob has a part in it
MORE_TAKES_MORE = 0.8  # the chance that memory grows with such a knob; more shards take less
USUAL_SPAN = 3.5  # of a knob, as a logarithm: from 1 to 32
ACCIDENT = 0.5  # the chance that a crash had nothing to do with the knobs
MOST_TRUST = 0.95  # the rest goes to nearness, for failures that no plane explains


Chance = Callable[[Floats], Floats]  # of each coordinate


def feasibility(state: SearchState, rng: np.random.Generator) -> Chance:
    too_big, broken = state.having("too-big"), state.having("broken")
    fits = _avoiding(state, state.coords[too_big], MORE_TAKES_MORE, rng)
    works = _avoiding(state, state.coords[broken], 0.5, rng)
    accident = ACCIDENT ** int(broken.sum())
    return lambda coords: fits(coords) * (accident + (1 - accident) * works(coords))


def _avoiding(state: SearchState, bad: Floats, rising: float, rng: np.random.Generator) -> Chance:
    """`rising` is the chance that a larger value of a knob is the riskier one."""
    if not len(bad):
        return lambda coords: np.ones(len(coords))
    good = state.coords[state.having("measured", "at-least")]
    hyperplanes = _Hyperplanes(state, good, bad, rising, rng)

    def chance(coords: Floats) -> Floats:
        local = _by_neighbours(state, coords, good, bad)
        return hyperplanes.trust * hyperplanes.chance(coords) + (1 - hyperplanes.trust) * local

    return chance


def _by_neighbours(state: SearchState, coords: Floats, good: Floats, bad: Floats) -> Floats:
    def closeness(others: Floats) -> Floats:
        squares = (distances(coords, others, state.domain.ordered) ** 2).sum(axis=0)
        total: Floats = ((squares + 0.01) ** -2).sum(axis=1)
        return total

    near_good = closeness(good) + 1
    return near_good / (near_good + closeness(bad))


class _Hyperplanes:
    """Memory is a product of a few knobs, so failures lie beyond a plane. These planes fit the trials."""

    def __init__(
        self, state: SearchState, good: Floats, bad: Floats, rising: float, rng: np.random.Generator
    ) -> None:
        self._domain, self._axes, self._rng = state.domain, list(state.domain.axes.values()), rng
        # For each feature, the knob that it belongs to: an ordered knob has one, another has one a value.
        self._knobs = np.repeat(range(len(self._axes)), [1 if a.ordered else a.size or 0 for a in self._axes])
        self._is_ordered = state.domain.ordered[self._knobs]
        self._rising = rising
        self._good, self._bad = self._features(good), self._features(bad)
        planes = self._from_prior(PRIOR_DRAWS)
        # Gumbel noise makes the top of this order a sample that is weighted by the likelihood.
        order = np.argsort(-self._log_likelihood(planes) - rng.gumbel(size=len(planes)))
        self._planes = self._metropolis(planes[order[:PLANES]])
        self._safe, self._limit = self._gap(self._planes)
        self.trust = float(min(MOST_TRUST, 2 * np.mean(self._limit > self._safe)))

    def _features(self, coords: Floats) -> Floats:
        levels = np.arange(len(self._knobs)) - np.searchsorted(self._knobs, self._knobs)
        own = self._domain.ratios(coords)[:, self._knobs]
        features: Floats = np.where(self._is_ordered, own / USUAL_SPAN, own == levels)
        return features

    def _from_prior(self, count: int) -> Floats:
        rng, shape = self._rng, (count, len(self._knobs))
        matters = (rng.random((count, len(self._axes))) < TAKES_MEMORY)[:, self._knobs]
        slopes = rng.gamma(2, 0.5, shape) * np.where(rng.random(shape) < self._rising, 1, -1)
        planes: Floats = np.where(self._is_ordered, slopes, rng.normal(0, 0.2, shape)) * matters
        return planes

    def _gap(self, planes: Floats) -> tuple[Floats, Floats]:
        """The highest load that ran, and the lowest that did not."""
        limit = (self._bad @ planes.T).min(axis=0)
        if not len(self._good):
            return limit - np.abs(planes).sum(axis=1) / 2, limit
        return (self._good @ planes.T).max(axis=0), limit

    def _log_likelihood(self, planes: Floats) -> Floats:
        """The margin between the two loads, softened so that Metropolis steps find it."""
        safe, limit = self._gap(planes)
        norm = np.abs(planes).sum(axis=1)
        margin = np.where(norm > 0, (limit - safe) / (norm + 1e-12), -1)
        fit: Floats = np.log(np.logaddexp(0, margin / SOFTNESS - 3))
        return fit

    def _metropolis(self, planes: Floats) -> Floats:
        """Metropolis steps, each of which draws one knob's weights anew."""
        fit, fresh = (
            self._log_likelihood(planes),
            self._from_prior(METROPOLIS_STEPS * PLANES).reshape(METROPOLIS_STEPS, PLANES, -1),
        )
        for step, allowance in enumerate(self._rng.exponential(size=(METROPOLIS_STEPS, PLANES))):
            proposed = np.where(self._knobs == step % len(self._axes), fresh[step], planes)
            proposed_fit = self._log_likelihood(proposed)
            accepted = proposed_fit + allowance > fit
            planes[accepted], fit[accepted] = proposed[accepted], proposed_fit[accepted]
        return planes

    def chance(self, coords: Floats) -> Floats:
        fits = self._limit > self._safe
        margin = self._limit[fits] - self._features(coords) @ self._planes[fits].T
        by_plane = np.clip(margin / (self._limit - self._safe)[fits], 0, 1)
        chance: Floats = by_plane.sum(axis=1) / max(1, fits.sum())
        return chance
