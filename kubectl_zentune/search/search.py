"""The search as the study loop sees it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, TPESampler

from kubectl_zentune.model.knob import Knob, Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Standing, TrialRecord
from kubectl_zentune.search.axis import distribution_of
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model.acquisition import RANDOM_POINTS
from kubectl_zentune.search.model.surrogate import Surrogate
from kubectl_zentune.search.observations import SearchState, read_history, suggested_so_far
from kubectl_zentune.search.samplers import AutoSampler, GridSampler, GuardedSampler, NoRepeatSampler

NEGLIGIBLE_GAIN = 0.007  # noise alone makes the best point's neighbours promise about half of this
TPE_AT_RANDOM = 5  # trials; Optuna's 10 would make a default study purely random


class Search:
    def __init__(self, plan: Plan, sampler: BaseSampler | None = None) -> None:
        self._plan = plan
        self._domain = knob_domain(plan.knobs, plan.constraints)
        self._knobs = self._domain.distributions
        self._sampler = _sampler(plan, sampler)

    def ask(
        self, study: optuna.Study, history: Sequence[Standing], first: Params | None = None
    ) -> optuna.Trial | None:
        """A trial with every knob suggested; None, and no trial, when no point is left.

        It has the values in `first`, if an untried point has.
        """
        if self._plan.presets is None:  # theirs has no hook, and may have dropped a knob
            self._widen(suggested_so_far(study))
        state = self._state(history)
        if first:
            state = replace(state, required=first)
        if self._domain.size == 0:
            return None
        is_exhausted = not len(state.open_points(self._sampler.rng_for(state), RANDOM_POINTS))
        if is_exhausted and not self._plan.allow_repeats:
            return None
        self._sampler.next_state = state
        study.sampler = self._sampler
        return study.ask(self._knobs)

    def take(self, study: optuna.Study, point: Params) -> optuna.Trial:
        """A trial at this very point. A knob with no value in its space stays as the job has it."""
        row = self._domain.row(point)
        names = [name for name, code in zip(self._knobs, row, strict=True) if not math.isnan(code)]
        study.sampler = self._sampler
        study.enqueue_trial({name: point[name] for name in names})
        return study.ask({name: self._knobs[name] for name in names})

    def is_settled(self, history: Sequence[Standing], price: float = 0.0) -> bool:
        """Whether, after each of the last two trials, no point promised a gain worth a trial's `price`."""
        if not isinstance(self._sampler, AutoSampler):
            return False  # whoever names a sampler wants that sampler's trials
        state = self._state(history)
        varied = sum(axis.size != 1 for axis in state.domain.axes.values())
        if not varied or state.having("measured", "at-least").sum() < varied + 5:
            return False
        earlier = replace(state, observations=state.observations[:-1])
        proposals = map(self._sampler.proposal, (state, earlier))
        return all(each is None or each.gain < max(NEGLIGIBLE_GAIN, price) for each in proposals)

    def recommend(self, history: Sequence[Standing]) -> TrialRecord | None:
        """The complete search trial that is likely best, judged by its neighbours too."""
        searched = (each for each in history if each.trial.role == "search")
        complete = [each for each in searched if each.trial.state == "complete"]
        from_scratch = [each for each in complete if not each.trial.measured.resumed]
        eligible = {each.trial.number: each for each in from_scratch or complete}
        if not eligible:
            return None
        state = self._state(history)
        # A loss may be exact, and rough between neighbours, so it is taken as it was measured.
        if state.is_speed and state.having("measured").any():
            for number in Surrogate(state, self._sampler.rng_for(state)).ranking():
                if number in eligible:
                    return eligible[number].trial
        return min(eligible.values(), key=lambda each: each.loss or 0.0).trial

    def _widen(self, suggested: dict[str, BaseDistribution]) -> None:
        """Take in the parameters that a hook has suggested."""
        distributions = self._knobs | {n: d for n, d in suggested.items() if n not in self._knobs}
        if distributions != self._domain.distributions:
            self._domain = Domain(distributions, self._plan.constraints, self._domain.targets)

    def _state(self, history: Sequence[Standing]) -> SearchState:
        # Until the next `ask`, only the history has a hook's parameters.
        domain = self._domain
        guessed = {}
        for name in sorted({name for record, _ in history for name in record.params} - domain.axes.keys()):
            values = dict.fromkeys(record.params[name] for record, _ in history if name in record.params)
            guessed[name] = CategoricalDistribution(list(values))
        if guessed:
            domain = Domain(domain.distributions | guessed, targets=domain.targets)
        return read_history(self._plan, domain, history)


@lru_cache(maxsize=8)  # solving the constraints may take a second
def knob_domain(knobs: tuple[Knob, ...], constraints: tuple[str, ...]) -> Domain:
    distributions = {knob.name: distribution_of(knob.space) for knob in knobs}
    return Domain(distributions, constraints, {knob.name: knob.target for knob in knobs})


def _sampler(plan: Plan, own: BaseSampler | None) -> NoRepeatSampler:
    if own is not None:
        return GuardedSampler(lambda _: own, plan.seed)
    if plan.sampler == "tpe":
        return GuardedSampler(lambda seed: TPESampler(seed=seed, n_startup_trials=TPE_AT_RANDOM), plan.seed)
    return {"grid": GridSampler, "random": NoRepeatSampler}.get(plan.sampler, AutoSampler)(plan.seed)
