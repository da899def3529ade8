"""The model of a study's losses: which point is likely best, and where more may be gained."""

from __future__ import annotations

import numpy as np

from kubectl_zentune.tuning.search.axis import Floats
from kubectl_zentune.tuning.search.evidence import Evidence
from kubectl_zentune.tuning.search.process import (
    Process,
    distances,
    expected_excess,
    fit_kernel,
    normal_cdf,
)

SOFTENING = 1.0
PESSIMISM = 0.5
CAP_EXCESS = 0.15
CAP_ERROR = 0.1


class Surrogate:
    """Needs one measured trial. For a speed, a difference of 0.01 near the best is 1%."""

    def __init__(self, evidence: Evidence) -> None:
        known = evidence.having("measured", "at-least")
        self._seen = [seen for seen, is_known in zip(evidence.observations, known, strict=True) if is_known]
        self.places, ordered = evidence.places[known], evidence.domain.ordered
        capped = evidence.having("at-least")[known]
        bounds = _softened(np.array([seen.loss for seen in self._seen]), evidence.is_speed)
        bounds -= bounds.mean() + PESSIMISM * (bounds.max() - bounds.mean())
        errors = np.array([seen.error if evidence.is_speed else 0.0 for seen in self._seen])
        errors = np.where(capped, CAP_ERROR, errors) * (len(bounds) > 1)
        losses = bounds + CAP_EXCESS * capped

        gaps = distances(self.places, self.places, ordered)
        kernel = fit_kernel(gaps, losses, errors, noise_doubt=1.0 if evidence.is_speed else 2.0)
        process = Process(kernel, ordered, self.places, losses, errors)
        for _ in range(3 if capped.any() else 0):
            losses = np.where(capped, (losses + _beyond(bounds, losses, process)) / 2, losses)
            process = Process(kernel, ordered, self.places, losses, errors)
        self.means = np.where(capped, np.inf, process.predict(self.places)[0])
        self.best = float(self.means.min())

        if len(pending := evidence.places[evidence.having("pending")]):
            # Believing that running trials will bring nothing new keeps the next one away from them.
            guesses = np.maximum(process.predict(pending)[0], self.best)
            losses, errors = np.append(losses, guesses), np.append(errors, np.zeros(len(pending)))
            process = Process(kernel, ordered, np.vstack([self.places, pending]), losses, errors)
        self._process = process

    def ranking(self) -> list[int]:
        """The numbers of the trials, likely best first."""
        order = np.lexsort((np.array([seen.loss for seen in self._seen]), self.means))
        return [self._seen[index].number for index in order]

    def expected_gain(self, places: Floats) -> Floats:
        mean, deviation = self._process.predict(places)
        return deviation * expected_excess((self.best - mean) / deviation)


def _softened(losses: Floats, is_speed: bool) -> Floats:
    """Distance from the best, with bad values drawn in: how bad they are matters little."""
    above: Floats = losses / 2 - losses.min() / 2  # halves, so that extreme values cannot overflow
    if is_speed:
        return SOFTENING * np.log1p(2 * above / SOFTENING)
    if not above.any():
        return above
    usual = np.quantile(above[above > 0], 0.5, method="lower")
    softened: Floats = 0.5 * np.log1p(np.minimum(above, 30 * usual) / usual)
    return softened


def _beyond(bounds: Floats, losses: Floats, process: Process) -> Floats:
    """The likely loss of a run that was stopped at its bound, given what the other runs predict."""
    surprise, deviation = process.left_out()
    z = np.maximum((losses - surprise - bounds) / deviation, -3)
    return bounds + deviation * expected_excess(z) / normal_cdf(z)
