"""The chance that a point runs at all, learned from the trials that did not."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.model.gaussian_process import distances
from kubectl_zentune.search.observations import Evidence

FIRST_GUESSES = 1000
PLANES = 64
WALK_STEPS = 70
SOFTNESS = 0.005
TAKES_MEMORY = 0.6  # the chance that a knob has a part in it
MORE_TAKES_MORE = 0.8  # the chance that memory grows with such a knob; more shards take less
USUAL_SPAN = 3.5  # of a knob, as a logarithm: from 1 to 32
ACCIDENT = 0.5  # the chance that a crash had nothing to do with the knobs
MOST_TRUST = 0.95  # the rest goes to nearness, for failures that no plane explains


Chance = Callable[[Floats], Floats]  # of each place


def feasibility(evidence: Evidence, rng: np.random.Generator) -> Chance:
    too_big, broken = evidence.having("too-big"), evidence.having("broken")
    fits = _avoiding(evidence, evidence.places[too_big], MORE_TAKES_MORE, rng)
    works = _avoiding(evidence, evidence.places[broken], 0.5, rng)
    accident = ACCIDENT ** int(broken.sum())
    return lambda places: fits(places) * (accident + (1 - accident) * works(places))


def _avoiding(evidence: Evidence, bad: Floats, rising: float, rng: np.random.Generator) -> Chance:
    """`rising` is the chance that a larger value of a knob is the riskier one."""
    if not len(bad):
        return lambda places: np.ones(len(places))
    good = evidence.places[evidence.having("measured", "at-least")]
    cliffs = _Cliffs(evidence, good, bad, rising, rng)

    def chance(places: Floats) -> Floats:
        local = _by_neighbours(evidence, places, good, bad)
        return cliffs.trust * cliffs.chance(places) + (1 - cliffs.trust) * local

    return chance


def _by_neighbours(evidence: Evidence, places: Floats, good: Floats, bad: Floats) -> Floats:
    def closeness(others: Floats) -> Floats:
        squares = (distances(places, others, evidence.domain.ordered) ** 2).sum(axis=0)
        total: Floats = ((squares + 0.01) ** -2).sum(axis=1)
        return total

    near_good = closeness(good) + 1
    return near_good / (near_good + closeness(bad))


class _Cliffs:
    """Memory is a product of a few knobs, so failures lie beyond a plane. These planes fit the trials."""

    def __init__(
        self, evidence: Evidence, good: Floats, bad: Floats, rising: float, rng: np.random.Generator
    ) -> None:
        self._domain, self._axes, self._rng = evidence.domain, list(evidence.domain.axes.values()), rng
        # For each feature, the knob that it belongs to: an ordered knob has one, another has one a value.
        self._knobs = np.repeat(range(len(self._axes)), [1 if a.ordered else a.size or 0 for a in self._axes])
        self._is_ordered = evidence.domain.ordered[self._knobs]
        self._rising = rising
        self._good, self._bad = self._features(good), self._features(bad)
        planes = self._drawn(FIRST_GUESSES)
        self._planes = self._walked(
            planes[np.argsort(-self._fit(planes) - rng.gumbel(size=len(planes)))[:PLANES]]
        )
        self._safe, self._limit = self._gap(self._planes)
        self.trust = float(min(MOST_TRUST, 2 * np.mean(self._limit > self._safe)))

    def _features(self, places: Floats) -> Floats:
        levels = np.arange(len(self._knobs)) - np.searchsorted(self._knobs, self._knobs)
        own = self._domain.ratios(places)[:, self._knobs]
        features: Floats = np.where(self._is_ordered, own / USUAL_SPAN, own == levels)
        return features

    def _drawn(self, count: int) -> Floats:
        """From the prior."""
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

    def _fit(self, planes: Floats) -> Floats:
        """The log likelihood: the room for the limit between the two, softened so that a walk finds it."""
        safe, limit = self._gap(planes)
        reach = np.abs(planes).sum(axis=1)
        room = np.where(reach > 0, (limit - safe) / (reach + 1e-12), -1)
        fit: Floats = np.log(np.logaddexp(0, room / SOFTNESS - 3))
        return fit

    def _walked(self, planes: Floats) -> Floats:
        """Metropolis steps, each of which draws one knob's weights anew."""
        fit, fresh = self._fit(planes), self._drawn(WALK_STEPS * PLANES).reshape(WALK_STEPS, PLANES, -1)
        for step, luck in enumerate(self._rng.exponential(size=(WALK_STEPS, PLANES))):
            offered = np.where(self._knobs == step % len(self._axes), fresh[step], planes)
            offered_fit = self._fit(offered)
            taken = offered_fit + luck > fit
            planes[taken], fit[taken] = offered[taken], offered_fit[taken]
        return planes

    def chance(self, places: Floats) -> Floats:
        fits = self._limit > self._safe
        room = self._limit[fits] - self._features(places) @ self._planes[fits].T
        chance: Floats = np.clip(room / (self._limit - self._safe)[fits], 0, 1).sum(axis=1) / max(
            1, fits.sum()
        )
        return chance
