"""Refuses a plan that could not work. It builds points and trials that never run, to find faults early."""

from dataclasses import replace

import optuna

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import Constraint, guard_of
from kubectl_zentune.model.knob import Choices, Params, Setting
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Measured, Order, Ruling, Standing, TrialRecord
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.observations import SearchState
from kubectl_zentune.search.samplers import AutoSampler, required_point
from kubectl_zentune.search.search import Search, knob_domain
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import as_trial, sample_identity

_CHOICES_REHEARSED = 16  # of each knob; each takes an edit of the whole job


def check_limits(plan: Plan) -> None:
    """Refuses limits that do not go with the plan's aim, at a study's start and at each resume."""
    _check_cheapest(plan)
    if plan.objective is None and not plan.baseline:
        raise InputError(
            "With no objective the baseline decides, but --no-baseline skips that run.",
            "Name one with --minimize NAME or --maximize NAME.",
        )
    for guard in map(guard_of, plan.guards):
        if guard.uses_baseline and not plan.baseline:
            raise InputError(
                f"The guard '{guard.expression}' needs the baseline, but --no-baseline skips that run.",
                "Leave out --no-baseline, or compare the metric with a number.",
            )


def _check_cheapest(plan: Plan) -> None:
    """Cost and slowdown both need the job's time, and the unchanged job to hold it against."""
    if plan.cheapest is None:
        return
    if not plan.baseline:
        raise InputError(
            "--cheapest compares with the unchanged job, but --no-baseline skips that run.",
            "Leave one of them out.",
        )
    objective = plan.objective
    if objective and not objective.is_speed:
        raise InputError(
            f"--cheapest needs the job's speed, and to {objective.direction} '{objective.name}' is not to "
            "make it faster.",
            "Leave the objective out, or name a speed or a run time. To hold a loss, use --guard.",
        )


def check_plan(job: Workload, plan: Plan) -> None:
    """Refuses knobs that could not be set or searched."""
    for knob in plan.knobs:
        if KNOB_KINDS[knob.kind].is_set_by_probe and not (plan.probe and plan.baseline):
            raise InputError(
                f"{knob.name} is set by the probe, at the line that the baseline shows.",
                "Leave out --no-probe, --no-baseline and any value_extractor, or tune the program's setting.",
            )
    _check_values(job, plan)
    check_knobs_survive(job, plan)
    check_space(plan)


def _check_values(job: Workload, plan: Plan) -> None:
    """A value that cannot be set is refused now, and not hours into the study."""
    for knob in plan.knobs:
        *first, last = knob.space.sample_values
        for text in dict.fromkeys([*first[: _CHOICES_REHEARSED - 1], last]):
            job.with_settings([Setting(knob.kind, knob.target, text)], plan.program).validate()


def check_knobs_survive(job: Workload, plan: Plan) -> None:
    """Refuses a knob whose choices all end as one value in a trial."""
    first, last = (values_in_trial(job, plan, index) for index in (0, -1))
    for name, (asked, given) in first.items():
        if name in last and last[name] != (asked, given) and last[name][1] == given:
            raise InputError(
                f"{name} would do nothing: to stay harmless, every trial sets it to '{given}'.",
                "Leave this knob out.",
            )


def values_in_trial(job: Workload, plan: Plan, index: int) -> dict[str, tuple[str, str]]:
    """By knob: its choice at `index`, and what the program gets once the safety edits are made.

    Those edits change paths, addresses and switches, so ranges and presets' knobs need no look.
    """
    settings = {
        knob.name: Setting(knob.kind, knob.target, knob.space.texts[index])
        for knob in plan.knobs
        if isinstance(knob.space, Choices) and not KNOB_KINDS[knob.kind].changes_spec and not knob.reason
    }
    if not settings:
        return {}
    values = {}
    try:
        tuned = job.with_settings(list(settings.values()), plan.program)
        trial = as_trial(tuned, sample_identity(job), plan.protection, plan.program)
        for name, setting in settings.items():
            given = trial.locate(setting.kind, setting.target, plan.program)[0].present
            if given is not None:
                values[name] = setting.text, given
    except InputError:
        return {}  # building the first real trial gives this refusal
    return values


def check_space(plan: Plan) -> None:
    """Refuse a plan whose search could not start."""
    for expression in plan.constraints:
        Constraint(expression).check_names(knob.name for knob in plan.knobs)
    domain = knob_domain(plan.knobs, plan.constraints)
    for name, axis in domain.axes.items():
        if plan.sampler == "grid" and axis.size is None:
            raise InputError(
                f"The grid sampler cannot list the real range of {name}.",
                "Give its values as a list, like 0.1,0.2,0.5, or use --sampler auto.",
            )
    if not plan.knobs:
        return  # a hook brings the parameters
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
