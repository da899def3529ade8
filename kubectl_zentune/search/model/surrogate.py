"""The model of a study's losses: which point is likely best, and where more may be gained."""

from __future__ import annotations

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.model.bottlenecks import Bottlenecks
from kubectl_zentune.search.model.gaussian_process import GaussianProcess, distances, expected_excess
from kubectl_zentune.search.observations import Evidence

WORTH_A_TRIAL = 0.03  # of a softened loss; without it, the search keeps polishing the first fair point
# No model foresees a step that no trial has crossed, so a speed far from every trial may hold a surprise.
SURPRISE_CHANCE = 0.15
SURPRISE_SIZE = 1.2  # its deviation where every knob is a whole axis away
WORTH_A_DETOUR = 0.1
MOST_MODELLED = 80  # trials; fitting is cubic


class Surrogate:
    """Needs one measured trial. For a speed, a difference of 0.01 near the best is 1%."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator) -> None:
        kept = _telling(evidence)
        self._seen = [evidence.observations[index] for index in kept]
        self.places, domain = evidence.places[kept], evidence.domain
        self._evidence = evidence
        losses = np.array([seen.loss for seen in self._seen])
        is_bound = evidence.having("at-least")[kept]
        self._model: Bottlenecks | GaussianProcess
        if evidence.is_speed:
            errors = np.array([seen.error for seen in self._seen])
            self._model = Bottlenecks(
                domain, self.places, losses - losses.min(), errors, is_bound.astype(float), rng
            )
        else:
            self._model = GaussianProcess(domain.ordered, self.places, _softened(losses))
        by_member = self._model.predict(self.places)[0]
        self.means = np.where(is_bound, np.inf, self._model.weights @ by_member)
        self._best = by_member[:, [self.means.argmin()]] - (0 if evidence.is_speed else WORTH_A_TRIAL)
        if len(pending := evidence.places[evidence.having("pending")]):
            # Believing that running trials will bring nothing new keeps the next one away from them.
            self._model.condition_on(pending, np.maximum(self._model.predict(pending)[0], self._best))

    def ranking(self) -> list[int]:
        """The numbers of the trials, likely best first."""
        return [self._seen[index].number for index in np.argsort(self.means, kind="stable")]

    def expected_gain(self, places: Floats) -> Floats:
        mean, deviation = self._model.predict(places)
        gains = _gain(self._best - mean, deviation)
        if self._evidence.is_speed:
            gaps = distances(places, self._evidence.places, self._evidence.domain.ordered)
            surprise = SURPRISE_SIZE * np.sqrt((gaps**2).mean(axis=0).min(axis=1))
            gains += SURPRISE_CHANCE * _gain(
                self._best - WORTH_A_DETOUR - mean, np.hypot(deviation, surprise)
            )
        return self._model.weights @ gains


def _gain(lead: Floats, deviation: Floats) -> Floats:
    return deviation * expected_excess(lead / deviation)


def _telling(evidence: Evidence) -> list[int]:
    """The trials with a loss, best first. Of very many, the best and an even sample of the rest."""
    seen = evidence.observations
    known = sorted(
        np.flatnonzero(evidence.having("measured", "at-least")).tolist(),
        key=lambda index: (seen[index].outcome != "measured", seen[index].loss),
    )
    if len(known) <= MOST_MODELLED:
        return known
    half = MOST_MODELLED // 2
    return known[:half] + [known[rank] for rank in np.linspace(half, len(known) - 1, half).astype(int)]


def _softened(losses: Floats) -> Floats:
    """Distance from the best, with bad values drawn in: how bad they are matters little."""
    above: Floats = losses / 2 - losses.min() / 2  # halves, so that extreme values cannot overflow
    if not above.any():
        return above
    usual = np.quantile(above[above > 0], 0.5, method="lower")
    softened: Floats = 0.5 * np.log1p(np.minimum(above, 30 * usual) / usual)
    return softened
