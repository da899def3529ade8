"""The model of a study's losses: which point is likely best, and where more may be gained.

The model is `Bottlenecks`. For a speed, y is log time less the least one seen. Any other metric gets a warp
that keeps one diverged run from flattening the rest:

    y = log(1 + min(e / median e, 30)) / 2      e: the loss less the least; the median is of those above 0

Each member m of the model has a weight w_m, and predicts a mean mu_m and a deviation s_m. The incumbent b_m
is its mean at the trial that the members together rate best, less WORTH_A_TRIAL.

    I(g, s) = s * (z * Phi(z) + phi(z))         z = g / s
    EI(x)   = sum_m w_m * I(b_m - mu_m(x), s_m(x))

No model foresees a jump that needs two knobs to change at once. So for a speed, this is added:

    NOVELTY * trials * h(x) * exp(-sum_m w_m * max(mu_m(x) - b_m, 0) / WORTH_A_DETOUR)

where h(x) is the mean, over each two knobs, of d_j^2 + d_k^2 to the trial that is nearest in those two.
A running trial counts as measured at max(mu_m, b_m), as in the "kriging believer" method.
"""

import copy
import math
from itertools import combinations

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.model.bottlenecks import Bottlenecks
from kubectl_zentune.search.model.kernels import distances
from kubectl_zentune.search.observations import SearchState

WORTH_A_TRIAL = 0.03  # without it, the search keeps polishing the first fair point
NOVELTY = 0.004  # so small that it leads only once little is left to gain nearby
WORTH_A_DETOUR = 0.4  # how much slower than the best such a point may be expected to be
MOST_MODELLED = 80  # trials; fitting is cubic


class Surrogate:
    """Needs one measured trial. For a speed, a difference of 0.01 near the best is 1%."""

    def __init__(self, state: SearchState, rng: np.random.Generator) -> None:
        kept = _training_set(state)
        self._seen = [state.observations[index] for index in kept]
        self.coords, domain = state.coords[kept], state.domain
        self._state = state
        losses = np.array([seen.loss for seen in self._seen])
        is_bound = state.having("at-least")[kept]
        if state.is_speed:
            losses, errors = losses - losses.min(), np.array([seen.error for seen in self._seen])
        else:
            losses, errors = _warped(losses), np.zeros(len(losses))
            domain = copy.copy(domain)
            domain.meanings = {}  # they tell of time, and not of this metric
        self._model = Bottlenecks(domain, self.coords, losses, errors, is_bound.astype(float), rng)
        by_member = self._model.predict(self.coords)[0]
        self.means = np.where(is_bound, np.inf, self._model.weights @ by_member)
        self._best = by_member[:, [self.means.argmin()]] - WORTH_A_TRIAL
        pending = state.coords[state.having("pending")]
        if len(pending):
            # Believing that running trials will bring nothing new keeps the next one away from them.
            self._model.condition_on(pending, np.maximum(self._model.predict(pending)[0], self._best))

    def ranking(self) -> list[int]:
        """The numbers of the trials, likely best first."""
        return [self._seen[index].number for index in np.argsort(self.means, kind="stable")]

    def expected_gain(self, coords: Floats) -> Floats:
        mean, deviation = self._model.predict(coords)
        lead, weights, state = self._best - mean, self._model.weights, self._state
        gains: Floats = weights @ _expected_improvement(lead, deviation)
        if state.is_speed:
            squares = distances(coords, state.coords, state.domain.ordered) ** 2
            pairs = list(combinations(squares, 2)) or [(squares[0], squares[0])]
            holes = np.mean([(first + second).min(axis=1) for first, second in pairs], axis=0)
            nearness = np.exp(weights @ np.minimum(lead, 0) / WORTH_A_DETOUR)
            gains += NOVELTY * len(state.observations) * holes * nearness
        return gains


def _expected_improvement(lead: Floats, deviation: Floats) -> Floats:
    """By a rational fit that stays positive far into the tail; numpy has no error function."""
    far = np.abs(lead / deviation)
    density = np.exp(-0.5 * np.minimum(far, 35) ** 2) / math.sqrt(2 * math.pi)
    tail = density / (1 + 1.25 * far + far**2 * (1 - 1 / (2.2 + 0.12 * far**2)))
    improvement: Floats = np.maximum(lead, 0) + deviation * tail
    return improvement


def _training_set(state: SearchState) -> list[int]:
    """The trials with a loss, best first. Of very many, the best and an even sample of the rest."""
    seen = state.observations
    known = sorted(
        np.flatnonzero(state.having("measured", "at-least")).tolist(),
        key=lambda index: (seen[index].outcome != "measured", seen[index].loss),
    )
    if len(known) <= MOST_MODELLED:
        return known
    half = MOST_MODELLED // 2
    return known[:half] + [known[rank] for rank in np.linspace(half, len(known) - 1, half).astype(int)]


def _warped(losses: Floats) -> Floats:
    """Distance from the best, with bad values drawn in: how bad they are matters little."""
    above: Floats = losses / 2 - losses.min() / 2  # halves, so that extreme values cannot overflow
    if not above.any():
        return above
    usual = np.quantile(above[above > 0], 0.5, method="lower")
    softened: Floats = 0.5 * np.log1p(np.minimum(above, 30 * usual) / usual)
    return softened
