"""The search as the study loop sees it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, TPESampler

from kubectl_zentune.model.constraint import Constraint
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.space import Params
from kubectl_zentune.tuning.search.axis import distribution_of
from kubectl_zentune.tuning.search.domain import Domain
from kubectl_zentune.tuning.search.evidence import Evidence, read_history, suggested_so_far
from kubectl_zentune.tuning.search.proposal import RANDOM_POINTS
from kubectl_zentune.tuning.search.samplers import (
    AutoSampler,
    FreshSampler,
    GridSampler,
    GuardedSampler,
    UniformSampler,
    required_point,
)
from kubectl_zentune.tuning.search.surrogate import Surrogate

NEGLIGIBLE_GAIN = 0.007  # noise alone makes the best point's neighbours promise about half of this
TPE_RANDOM_TRIALS = 5  # Optuna's 10 would make a default study purely random


class Search:
    def __init__(self, plan: Plan, sampler: BaseSampler | None = None) -> None:
        self._plan = plan
        self._domain = _knob_domain(plan.knobs, plan.constraints)
        self._knobs = self._domain.distributions
        self._sampler = _sampler(plan, sampler)

    def ask(self, study: optuna.Study, history: Sequence[TrialRecord]) -> optuna.Trial | None:
        """A trial with every knob suggested; None, and no trial, when no point is left."""
        self._widen(suggested_so_far(study))
        evidence = self._evidence(history)
        if self._domain.size == 0:
            return None
        is_exhausted = not len(evidence.open_points(self._sampler.rng_for(evidence), RANDOM_POINTS))
        if is_exhausted and not self._plan.allow_repeats:
            return None
        self._sampler.brief(evidence)
        study.sampler = self._sampler
        return study.ask(self._knobs)

    def is_settled(self, history: Sequence[TrialRecord]) -> bool:
        """Whether, after each of the last two trials, no point promised a gain worth a trial."""
        if not isinstance(self._sampler, AutoSampler):
            return False  # whoever names a sampler wants that sampler's trials
        evidence = self._evidence(history)
        varied = sum(axis.size != 1 for axis in evidence.domain.axes.values())
        if not varied or evidence.having("measured", "at-least").sum() < varied + 5:
            return False
        earlier = replace(evidence, observations=evidence.observations[:-1])
        proposals = map(self._sampler.proposal, (evidence, earlier))
        return all(proposal is None or proposal.gain < NEGLIGIBLE_GAIN for proposal in proposals)

    def recommend(self, history: Sequence[TrialRecord]) -> TrialRecord | None:
        """The complete search trial that is likely best, judged by its neighbours too."""
        complete = [
            r for r in history if r.role == "search" and r.state == "complete" and r.value is not None
        ]
        eligible = {r.number: r for r in [r for r in complete if not r.resumed] or complete}
        if not eligible:
            return None
        latest = next(r for r in reversed(history) if not r.is_unchanged_job)
        if latest.repeats in eligible:
            return eligible[latest.repeats]  # its confirmation has begun
        evidence = self._evidence(history)
        objective = self._plan.objective
        assert objective is not None
        # A loss may be exact, and rough between neighbours, so it is taken as it was measured.
        if evidence.is_speed and evidence.having("measured").any():
            for number in Surrogate(evidence, self._sampler.rng_for(evidence)).ranking():
                if number in eligible:
                    return eligible[number]
        return min(eligible.values(), key=lambda record: objective.loss(record.value or 0.0))

    def _widen(self, suggested: dict[str, BaseDistribution]) -> None:
        """Take in the parameters that a hook has suggested."""
        distributions = self._knobs | {n: d for n, d in suggested.items() if n not in self._knobs}
        if distributions != self._domain.distributions:
            self._domain = Domain(distributions, self._plan.constraints)

    def _evidence(self, history: Sequence[TrialRecord]) -> Evidence:
        # Until the next `ask`, only the history tells of a hook's parameters.
        unknown = {name for record in history for name in record.params} - self._domain.axes.keys()
        if unknown:
            seen = {n: dict.fromkeys(r.params[n] for r in history if n in r.params) for n in sorted(unknown)}
            guessed = {name: CategoricalDistribution(list(values)) for name, values in seen.items()}
            return read_history(self._plan, Domain(self._domain.distributions | guessed), history)
        return read_history(self._plan, self._domain, history)


@lru_cache(maxsize=8)  # solving the constraints may take a second
def _knob_domain(knobs: tuple[Knob, ...], constraints: tuple[str, ...]) -> Domain:
    return Domain({knob.name: distribution_of(knob.space) for knob in knobs}, constraints)


def _sampler(plan: Plan, own: BaseSampler | None) -> FreshSampler:
    if own is not None:
        return GuardedSampler(lambda _: own, plan.seed)
    if plan.sampler == "tpe":
        return GuardedSampler(
            lambda seed: TPESampler(seed=seed, n_startup_trials=TPE_RANDOM_TRIALS), plan.seed
        )
    if plan.sampler == "grid":
        return GridSampler(plan.seed)
    return UniformSampler(plan.seed) if plan.sampler == "random" else AutoSampler(plan.seed)


def check_space(plan: Plan) -> None:
    """Refuse a plan whose search could not start."""
    domain = _knob_domain(plan.knobs, plan.constraints)
    for name, axis in domain.axes.items():
        if plan.sampler == "grid" and axis.size is None:
            raise InputError(
                f"The grid sampler cannot list the real range of {name}.",
                "Give its values as a list, like 0.1,0.2,0.5, or use --sampler auto.",
            )
    if not plan.knobs:
        return  # a hook brings the parameters
    for expression in plan.constraints:
        Constraint(expression).check_names(domain.axes)
    if domain.size == 0:
        proven = all(tie.is_complete for tie in domain.ties)
        raise InputError(
            f"{'No point satisfies' if proven else 'Found no point that satisfies'} "
            f"{' and '.join(repr(expression) for expression in plan.constraints)}.",
            "Widen the knobs' ranges or loosen the constraint." if proven else "List the values to try.",
        )
    _check_defaults(plan, domain)


def _check_defaults(plan: Plan, domain: Domain) -> None:
    for name, value in plan.default_params.items():
        if name not in domain.axes:
            raise InputError(
                f"default_params names '{name}', which is not a knob.", did_you_mean(name, domain.axes)
            )
        if domain.axes[name].code(value) is None:
            raise InputError(
                f"default_params sets {name} to {value!r}, which is not among its values.",
                "Choose one of the knob's values, or widen its range.",
            )
    evidence = Evidence(domain, [], start=plan.present, required=plan.default_params)
    if plan.default_params and required_point(evidence, AutoSampler(plan.seed).rng_for(evidence)) is None:
        raise InputError("default_params break a constraint.", "Change default_params or the constraint.")


def first_point(plan: Plan) -> Params:
    """What the first search trial would be; the job's own point if the space holds no other."""
    some_speed = Objective("", "minimize", kind="run-time")  # as the baseline will choose
    plan = replace(plan, objective=plan.objective or some_speed, allow_repeats=True)
    history = [TrialRecord(0, "baseline", state="complete", value=1.0)] if plan.baseline else []
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        trial = Search(plan).ask(optuna.create_study(), history)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return trial.params if trial else {}
