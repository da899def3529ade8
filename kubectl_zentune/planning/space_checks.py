"""A search before its study exists: whether it could start, and with which point."""

from __future__ import annotations

from dataclasses import replace

import optuna

from kubectl_zentune.model.constraint import Constraint
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Params
from kubectl_zentune.model.trial import Measured, Order, Ruling, Standing, TrialRecord
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.observations import SearchState
from kubectl_zentune.search.samplers import (
    AutoSampler,
    required_point,
)
from kubectl_zentune.search.search import Search, knob_domain


def check_space(plan: Plan) -> None:
    """Refuse a plan whose search could not start."""
    domain = knob_domain(plan.knobs, plan.constraints)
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
        proven = all(group.is_complete for group in domain.constraint_groups)
        raise InputError(
            f"{'No point satisfies' if proven else 'Found no point that satisfies'} "
            f"{' and '.join(repr(expression) for expression in plan.constraints)}.",
            "Widen the knobs' ranges or loosen the constraint." if proven else "List the values to try.",
        )
    _check_defaults(plan, domain)


def _check_defaults(plan: Plan, domain: Domain) -> None:
    for name, value in plan.default_params.items():
        if name in domain.axes and domain.axes[name].code(value) is None:  # the rest are a hook's
            raise InputError(
                f"default_params sets {name} to {value!r}, which is not among its values.",
                "Choose one of the knob's values, or widen its range.",
            )
    if not plan.default_params.keys() & domain.axes.keys():
        return
    state = SearchState(domain, [], start=plan.present, required=plan.default_params)
    if required_point(state, AutoSampler(plan.seed).rng_for(state)) is None:
        raise InputError("default_params break a constraint.", "Change default_params or the constraint.")


def first_point(plan: Plan) -> Params:
    """What the first search trial would be; the job's own point if the space holds no other."""
    some_speed = Objective("", "minimize", kind="run-time")  # as the baseline will choose
    plan = replace(plan, objective=plan.objective or some_speed, allow_repeats=True)
    baseline = TrialRecord(0, Order("baseline"), Measured(value=1.0), Ruling("complete"))
    history = [Standing(baseline, 0.0)] if plan.baseline else []
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        trial = Search(plan).ask(optuna.create_study(), history)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return trial.params if trial else {}
