"""Optuna samplers that keep to the constraints and never repeat a point while another is left."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial, TrialState

from kubectl_zentune.model.knob import Params
from kubectl_zentune.search.axis import Floats, axis_of
from kubectl_zentune.search.model.acquisition import RANDOM_POINTS, Suggestion, propose
from kubectl_zentune.search.model.kernels import distances
from kubectl_zentune.search.observations import SearchState

REDRAWS = 20


class NoRepeatSampler(BaseSampler):
    """Picks among the untried points at random. A subclass has a `choose` of its own."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed % 2**32
        self.next_state: SearchState | None = None  # what the next trial is chosen from
        self._state: SearchState | None = None
        self._rng = np.random.default_rng(self._seed)

    def rng_for(self, state: SearchState) -> np.random.Generator:
        """A stream for each step of a study, so that a resumed one does not draw the same again."""
        return np.random.default_rng([self._seed, sum(not seen.is_baseline for seen in state.observations)])

    def choose(self, study: Study, trial: FrozenTrial, state: SearchState, open_points: Floats) -> Params:
        """The next point. `open_points` is a sample of the untried ones, or all of them if they are few."""
        return state.domain.params(open_points[self._rng.integers(len(open_points))])

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        self._state, self.next_state = self.next_state, None
        if self._state is not None:
            self._rng = self.rng_for(self._state)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return self._state.domain.distributions if self._state else {}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        state = self._state
        if state is None or not search_space:
            return {}
        open_points = state.open_points(self._rng, RANDOM_POINTS)
        point = required_point(state, self._rng) if state.required else None
        if point is not None:
            return point
        if len(open_points):
            return self.choose(study, trial, state, open_points)
        return state.domain.params(_least_repeated(state, self._rng))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        """For a parameter that a hook suggests for the first time, or over a new range."""
        axis, state = axis_of(param_distribution), self._state
        wanted = state.required.get(param_name) if state else None
        if wanted is not None and (code := axis.code(wanted)) is not None:
            return axis.value(code) if axis.size else float(wanted)
        tried = [seen.params for seen in state.observations] if state else []
        for _ in range(REDRAWS):
            value = self.draw(study, trial, param_name, param_distribution)
            if trial.params | {param_name: value} not in tried:
                break
        return value

    def draw(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        axis = axis_of(distribution)
        return axis.value(axis.draw(self._rng, 1)[0])


def required_point(state: SearchState, rng: np.random.Generator) -> Params | None:
    """The untried point with the required values that is nearest to the job's own."""
    domain = state.domain
    wanted = domain.row(state.required)
    free = np.isnan(wanted)
    ideal = domain.coords_of([state.start | state.required])
    rows = np.where(free, np.vstack([domain.nearest(ideal[0]), domain.draw(rng, 2000)]), wanted)
    rows = state.untried(rows)
    gaps = distances(domain.coords(rows), ideal, domain.ordered).sum(axis=(0, 2))
    row = next(filter(domain.allows, rows[np.argsort(gaps, kind="stable")]), None)
    if row is None or free.all():
        return None
    given = {n: v for n, v in state.required.items() if n in domain.axes and not domain.axes[n].size}
    return domain.params(row) | {n: float(v) for n, v in given.items() if domain.axes[n].code(v) is not None}


def _least_repeated(state: SearchState, rng: np.random.Generator) -> Floats:
    """Once every point has run, another run is best spent on one that worked, the better ones first."""
    rows = state.domain.draw(rng, RANDOM_POINTS)
    same = distances(state.domain.coords(rows), state.coords, state.domain.ordered).sum(axis=0) == 0
    ranks = np.argsort(np.argsort([seen.loss for seen in state.observations])) / len(state.observations)
    penalties = 1 + ranks + np.where(state.having("too-big", "broken", "guard"), 100, 0)
    row: Floats = rows[(same @ penalties).argmin()]
    return row


class AutoSampler(NoRepeatSampler):
    """Models the trials so far, starts from the job's own settings and learns from failed trials."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self._recent: deque[tuple[SearchState, Suggestion | None]] = deque(maxlen=3)

    def proposal(self, state: SearchState) -> Suggestion | None:
        """None when no point is left. Remembered, since it also decides whether to go on at all."""
        for known, proposal in self._recent:
            if known == state:
                return proposal
        rng = self.rng_for(state)
        open_points = state.open_points(rng, RANDOM_POINTS)
        proposal = propose(state, open_points, rng) if len(open_points) else None
        self._recent.append((state, proposal))
        return proposal

    def choose(self, study: Study, trial: FrozenTrial, state: SearchState, open_points: Floats) -> Params:
        proposal = self.proposal(state)
        return state.domain.params(proposal.row if proposal else open_points[0])


class GridSampler(NoRepeatSampler):
    def choose(self, study: Study, trial: FrozenTrial, state: SearchState, open_points: Floats) -> Params:
        rows = state.untried(state.domain.listed(len(state.observations) + 1))
        if not len(rows) or state.domain.size == np.inf:  # a hook may bring a real range
            rows = open_points
        return state.domain.params(rows[0])


class GuardedSampler(NoRepeatSampler):
    """Asks another sampler, and asks again while it offers a repeat or breaks a constraint."""

    def __init__(self, make: Callable[[int], BaseSampler], seed: int = 0) -> None:
        super().__init__(seed)
        self._make = make
        self._inner = make(self._seed)
        self._own_trials: set[int] = set()

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        super().before_trial(study, trial)
        if self._state is not None:  # else a baseline or a confirmation, which must not use up a grid
            self._inner = self._make(int(self._rng.integers(2**32)))
            self._own_trials.add(trial.number)
            self._inner.before_trial(study, trial)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if trial.number in self._own_trials:
            # Optuna's exhaustive samplers end by calling `study.stop`, which raises outside `optimize`.
            with suppress(RuntimeError):
                self._inner.after_trial(study, trial, state, values)

    def draw(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        # `trial` may be a copy from before the other sampler marked it, as Optuna's grid does.
        trial.system_attrs.update(study.get_trials(deepcopy=False)[trial.number].system_attrs)
        return self._inner.sample_independent(study, trial, name, distribution)

    def choose(self, study: Study, trial: FrozenTrial, state: SearchState, open_points: Floats) -> Params:
        domain = state.domain
        for _ in range(REDRAWS):
            space = self._inner.infer_relative_search_space(study, trial)
            joint = self._inner.sample_relative(study, trial, space)
            params = {
                name: joint[name] if name in joint else self._single(study, trial, name, distribution)
                for name, distribution in domain.distributions.items()
            }
            row = domain.row(params)
            if not np.isnan(row).any() and domain.allows(row) and len(state.untried(row[None])):
                return params
        gaps = distances(domain.coords(open_points), domain.coords_of([params]), domain.ordered)
        return domain.params(open_points[gaps.sum(axis=(0, 2)).argmin()])

    def _single(self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution) -> Any:
        if distribution.single():
            return axis_of(distribution).value(0)
        return self.draw(study, trial, name, distribution)
