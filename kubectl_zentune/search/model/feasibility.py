"""The probability that a point runs at all, from what its knobs mean, the peaks of memory, and the failures.

A point runs if it is within three limits. One is memory: the sum of weights and activations, each a product
of powers of the knobs. The other two stand for any other cause, such as a guard, and most jobs have neither.
With u(x) the logarithms of the knobs and x0 the first trial that ran, a load must stay below 0:

    memory(x) = log(exp(w . u(x)) + exp(mix + a . u(x))) - the same at x0 - headroom
    other(x)  = v . (u(x) - u(x0)) - headroom

A knob with a meaning draws w and a around its `priors`; any other has no part, or one of either sign. The
posterior is held by PARTICLES draws, annealed toward the likelihood by resampling and Metropolis steps. A
run's likelihood is its chance to be within all limits, and a failure's is its chance to be beyond one,
weighted by CAUSES. A peak of memory measures memory(x): outright if its limit is known, or up to a constant.
"""

import math
from collections.abc import Callable

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.model import priors
from kubectl_zentune.search.observations import Outcome, SearchState

PARTICLES = 256
PRIOR_SETS = 4  # of as many particles
STAGES = (0.1, 0.3, 0.6, 1.0)  # the power of the likelihood
STEPS, STEPS_PER_FAILURE, MOST_STEPS = 6, 3, 30  # of Metropolis, in each stage
MOST_WORK = 1800  # steps times trials, so that a long study stays quick
EDGE = 0.15  # the width of a limit, as a logarithm

HEADROOM = 1.2  # the mean, as a logarithm
MIX = (-0.7, 1.2)  # its mean and deviation
MEMORY_LIMIT, OTHER_LIMIT = 0.9, 0.15  # the chance that a job has the limit
# The chance that a knob with no meaning has a part in a limit. Known knobs halve it for memory.
TAKES_PART = 0.5
MORE_TAKES_MORE = 0.7  # the chance that memory grows with such a knob
MISLEADING_NAME = 0.05
POWER_DEVIATION = 0.25  # of a power in `priors`, as a share of it
USUAL_SPAN = 3.5  # of a knob, as a logarithm: from 1 to 32

# How well each kind of failure is explained by memory, by another limit, and by neither.
CAUSES: dict[Outcome, tuple[float, float, float]] = {
    "too-big": (1.0, 0.2, 0.01),
    "broken": (0.4, 1.0, 0.1),
    "guard": (0.0, 1.0, 0.01),
}
LEAST_CHANCE = 0.002  # of a run beyond a limit
PEAK_ERROR = 0.12
USABLE = 0.9  # of a device's memory

RAN: tuple[Outcome, ...] = ("measured", "at-least")
MEMORY, LIMIT_OF_ROW = slice(0, 2), np.array([0, 0, 1, 2])  # of a particle's rows
Chance = Callable[[Floats], Floats]  # of each coordinate


def feasibility(state: SearchState, rng: np.random.Generator) -> Chance:
    if state.having(*CAUSES).any() or (state.having(*RAN).any() and state.domain.meanings):
        return _Limits(state, rng).chance
    return lambda coords: np.ones(len(coords))


class _Limits:
    """Particles are by row (w, a and the two v), column (the features, mix and headroom) and particle."""

    def __init__(self, state: SearchState, rng: np.random.Generator) -> None:
        self._domain, self._rng = state.domain, rng
        axes = state.domain.axes.values()
        # The knob of each feature: an ordered knob has one, and any other has one for each value.
        self._knobs = np.repeat(range(len(axes)), [1 if axis.ordered else axis.size or 0 for axis in axes])
        ran, failed = (np.flatnonzero(state.having(*each)).tolist() for each in (RAN, CAUSES))
        known = ran + failed
        self._runs = len(ran)
        self._known = self._features(state.coords[known])
        causes = [CAUSES[state.observations[index].outcome] for index in failed]
        self._causes = np.array(causes, dtype=np.float32).reshape(-1, 3).T[:, :, None]
        peaks = np.log([state.observations[index].peak_memory or np.nan for index in known])
        self._has_peak = ~np.isnan(peaks)
        self._peaks = peaks[self._has_peak, None].astype(np.float32)
        self._are_shares = state.peaks_are_shares
        share = state.activations and min(state.activations, USABLE)
        self._mix = (math.log(share / (1 - share)), PEAK_ERROR) if share else MIX
        self._particles = self._annealed()

    def _features(self, coords: Floats) -> Floats:
        """Each knob as it is, and then each by its meaning."""
        levels = np.arange(len(self._knobs)) - np.searchsorted(self._knobs, self._knobs)
        own = self._domain.ratios(coords)[:, self._knobs]
        plain = np.where(self._domain.ordered[self._knobs], own / USUAL_SPAN, own == levels)
        return np.hstack([plain, self._domain.amounts(coords)]).astype(np.float32)

    def _from_prior(self, count: int) -> Floats:
        rng, domain = self._rng, self._domain
        shape = (3, len(self._knobs), count)
        rising = np.array([MORE_TAKES_MORE, 0.5, 0.5])[:, None, None]
        slopes = rng.gamma(2, 0.7, shape) * np.where(rng.random(shape) < rising, 1, -1)
        plain = np.where(domain.ordered[self._knobs, None], slopes, rng.normal(0, 0.3, shape))
        in_memory = TAKES_PART / 2 if len(domain.meanings) > 1 else TAKES_PART
        takes_part = np.array([in_memory, TAKES_PART, TAKES_PART])[:, None, None]
        plain *= (rng.random((3, len(domain.axes), count)) < takes_part)[:, self._knobs]
        plain = plain[LIMIT_OF_ROW]

        meant = np.zeros((4, len(domain.meanings), count))
        for index, (column, meaning) in enumerate(domain.meanings.items()):
            effect = priors.EFFECTS[meaning.role]
            powers = np.array([[effect.weights], [effect.activations]])
            is_true = rng.random(count) > MISLEADING_NAME
            meant[MEMORY, index] = is_true * rng.normal(
                powers, 0.05 + POWER_DEVIATION * abs(powers), (2, count)
            )
            plain[MEMORY, self._knobs == column] *= ~is_true

        mix = rng.normal(*self._mix, (4, 1, count))
        headroom = rng.gamma(1.5, HEADROOM / 1.5, (3, 1, count))
        if not self._runs:
            headroom *= rng.choice([-1, 1], headroom.shape)
        is_absent = (
            rng.random(headroom.shape) > np.array([MEMORY_LIMIT, OTHER_LIMIT, OTHER_LIMIT])[:, None, None]
        )
        headroom[is_absent] = 100
        return np.hstack([plain, meant, mix, headroom[LIMIT_OF_ROW]]).astype(np.float32)

    def _loads(self, particles: Floats, features: Floats) -> tuple[Floats, Floats]:
        """Of memory, and of the nearer of the other limits; by point and particle."""
        sums = np.vstack([self._known[:1], features]) @ particles[:, :-2]
        mix, headroom = particles[1, -2], particles[1:, -1:]
        weights, activations = sums[0], mix + sums[1]
        # As `np.logaddexp`, which takes several times as long.
        sums[1] = np.maximum(weights, activations) + np.log(1 + np.exp(-abs(weights - activations)))
        memory, *others = sums[1:, 1:] - (sums[1:, :1] + headroom)
        return memory, np.maximum(*others)

    def _log_likelihood(self, particles: Floats) -> Floats:
        memory, other = self._loads(particles, self._known)
        fits, works = _within(memory), _within(other)
        chances = LEAST_CHANCE + fits * works
        by_memory, by_other, by_neither = self._causes
        failed = slice(self._runs, None)
        explained = np.maximum(by_memory * (1 - fits[failed]), by_other * (1 - works[failed]))
        chances[failed] = by_neither + explained
        total: Floats = np.log(chances).sum(axis=0)
        if len(self._peaks):
            sizes = self._peaks - memory[self._has_peak]
            size = math.log(USABLE) if self._are_shares else sizes.mean(axis=0)
            total -= 2.5 * np.log(1 + ((sizes - size) / PEAK_ERROR) ** 2 / 4).sum(axis=0)  # Student's t
        return total

    def _annealed(self) -> Floats:
        """Each Metropolis step draws anew one knob's part in one limit, or its mix or its headroom."""
        rng, knobs = self._rng, len(self._domain.axes)
        block_of_column = np.array([*self._knobs, *self._domain.meanings, knobs, knobs + 1])
        steps = min(STEPS + STEPS_PER_FAILURE * (len(self._known) - self._runs), MOST_STEPS)
        steps = min(steps, max(STEPS, MOST_WORK // len(self._known)))
        prior = self._from_prior(PRIOR_SETS * PARTICLES)
        particles, fit, before = prior, self._log_likelihood(prior), 0.0
        for power in STAGES:
            weights = np.exp((power - before) * (fit - fit.max()), dtype=float)
            kept = np.searchsorted(weights.cumsum() / weights.sum(), (np.arange(PARTICLES) + 0.5) / PARTICLES)
            particles, fit, before = particles.take(kept, axis=2), fit[kept], power
            # Memory and the headrooms get twice their share of the steps.
            blocks = np.minimum(rng.integers(knobs + 3, size=(steps, PARTICLES)), knobs + 1)
            limits = np.maximum(rng.integers(-1, 3, size=blocks.shape), 0)
            for block, limit, allowance in zip(
                blocks, limits, rng.exponential(size=blocks.shape), strict=True
            ):
                first = rng.integers((PRIOR_SETS - 1) * PARTICLES)
                is_drawn = (block_of_column[:, None] == block) & (LIMIT_OF_ROW[:, None, None] == limit)
                proposed = np.where(is_drawn, prior[:, :, first : first + PARTICLES], particles)
                proposed_fit = self._log_likelihood(proposed)
                is_accepted = power * (proposed_fit - fit) > -allowance
                particles = np.where(is_accepted, proposed, particles)
                fit = np.where(is_accepted, proposed_fit, fit)
        return particles

    def chance(self, coords: Floats) -> Floats:
        memory, other = self._loads(self._particles, self._features(coords))
        chances: Floats = (_within(memory) * _within(other)).mean(axis=1).astype(float)
        return np.maximum(chances, LEAST_CHANCE)


def _within(loads: Floats) -> Floats:
    return (0.5 - loads / EDGE).clip(0, 1)
