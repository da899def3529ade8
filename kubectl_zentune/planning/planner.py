"""Turns a job and its settings into a plan, and refuses what could not work."""

import dataclasses
import secrets
from dataclasses import replace
from typing import Any

from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.knobs.roles import having
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.cost import Cheapest, Prices
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Choices, Knob, Params, Value, agreed
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan, Presets
from kubectl_zentune.planning import knob_effects
from kubectl_zentune.planning.checks import check_limits, check_plan
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.offers import Baseline
from kubectl_zentune.planning.presets.picking import choose_program, pick_knobs
from kubectl_zentune.planning.presets.resources import least_resources
from kubectl_zentune.workloads.base import Workload

# What may differ between a study and its resume, since earlier results stay true.
_LIMITS = (
    "n_trials", "budget", "parallel", "baseline", "early_stop", "confirm", "min_window", "sampler", "seed",
    "timeout_per_trial", "start_timeout",
)  # fmt: skip
SHORT_TRIAL_TIMEOUT = 3600.0
NAME_A_KNOB = "Name a knob yourself, like --env NAME=1..8, --flag num-workers=0..8 or --set cpu=2,4,8."


def make_plan(source: Workload, settings: Settings, hooks: Hooks, *, baseline_only: bool = False) -> Plan:
    patches = (settings.custom_patches,) if settings.custom_patches else ()
    source.validate()
    job = patched_clone(source, patches)
    job.validate()
    plan = Plan(
        objective=_objective(settings.objective, hooks),
        program=settings.program,
        patches=patches,
        open_ended=hooks.convert is not None,
        cheapest=_cheapest(job, settings),
        probe=settings.probe is not False and hooks.extract is None,
        seed=secrets.randbits(31),
    )
    plan = _with_limits(_with_default_timeout(_with_guards(plan, settings), settings), settings)
    plan = _with_space(plan, job, settings, hooks, None)
    may_find_more = (plan.probe or plan.cheapest) and plan.baseline
    if plan.presets and not (plan.knobs or may_find_more or baseline_only):
        why = " ".join([f"No preset finds anything safe to tune in '{job.name}'.", *plan.presets.notes])
        raise InputError(why, NAME_A_KNOB)
    return plan


def _with_guards(plan: Plan, settings: Settings) -> Plan:
    """They may change until the first search trial."""
    if settings.guards is None:
        return plan
    return dataclasses.replace(plan, guards=tuple(dict.fromkeys(settings.guards)))


def replan(plan: Plan, source: Workload, settings: Settings, baseline: Baseline | None) -> Plan:
    """For a resume before the first search trial, as after `profile`: the presets' space may still change."""
    plan = _with_guards(plan, settings)
    job = patched_clone(source, plan.patches)
    cheapest = _cheapest(job, settings, plan.cheapest)
    asks_for_change = (
        settings.variables or settings.allow not in (None, plan.allow) or cheapest != plan.cheapest
    )
    plan = dataclasses.replace(plan, cheapest=cheapest)
    if plan.presets is None or not (asks_for_change or _constraints_differ(plan, settings)):
        return plan
    stored = Settings(
        allow=plan.allow, constraints=None if settings.variables else plan.presets.own_constraints
    )
    return _with_space(plan, job, stored.under(settings), Hooks(), baseline)


def complete_presets(plan: Plan, source: Workload, baseline: Baseline) -> Plan:
    """The knobs picked again, with what the baseline showed."""
    assert plan.presets
    job, own = patched_clone(source, plan.patches), plan.presets.own_constraints
    completed = _with_presets(plan, job, own, baseline)
    # The user's constraints need their knobs. One that is no longer picked keeps the job's own value.
    missing = {name for text in own for name in Constraint(text).names}
    missing -= {identifier(knob.name) for knob in completed.knobs}
    held = [_held(knob, plan.present) for knob in plan.knobs if identifier(knob.name) in missing]
    knobs = (*completed.knobs, *held)
    default_params = {
        knob.name: plan.default_params[knob.name]
        for knob in completed.knobs
        if knob.name in plan.default_params
        and knob.space.text(plan.default_params[knob.name]) in knob.space.sample_values
    }
    default_params = least_resources(completed.knobs if plan.cheapest else ()) | default_params
    present = {knob.name: plan.present[knob.name] for knob in held if knob.name in plan.present}
    completed = dataclasses.replace(
        completed, knobs=knobs, present=completed.present | present, default_params=default_params
    )
    return _checked(completed, job)


def _held(knob: Knob, present: Params) -> Knob:
    if knob.name not in present:
        return knob
    value = present[knob.name]
    return dataclasses.replace(knob, space=Choices((value,), (knob.space.text(value),)))


def _with_space(
    plan: Plan, job: Workload, settings: Settings, hooks: Hooks, baseline: Baseline | None
) -> Plan:
    constraints = settings.constraints or ()
    plan = dataclasses.replace(plan, allow=settings.allow or ())
    if settings.variables or plan.open_ended:
        present = _present_values(job, settings.variables, plan.program)
        plan = dataclasses.replace(
            plan, knobs=settings.variables, constraints=constraints, present=present, presets=None
        )
    else:
        plan = _with_presets(plan, job, constraints, baseline)
    default_params = _default_params(settings.default_params or {}, plan.knobs, hooks)
    return _checked(dataclasses.replace(plan, default_params=default_params), job)


def _with_presets(plan: Plan, job: Workload, own: tuple[str, ...], baseline: Baseline | None) -> Plan:
    program = _own_program(plan)
    notes: tuple[str, ...] = ()
    may_choose = program is None
    if may_choose:
        program, notes = choose_program(job, baseline.inspection if baseline else None)
    picked = pick_knobs(job, program, plan.allow, baseline, plan.cheapest)
    presets = Presets(
        saw_baseline=baseline is not None,
        own_constraints=own,
        chose_program=may_choose,
        notes=(*notes, *picked.notes),
        cautions=(*knob_effects.learning_cautions(picked.learning, plan), *picked.cautions),
    )
    return dataclasses.replace(
        plan,
        knobs=picked.knobs,
        constraints=(*picked.constraints, *own),
        present=picked.present,
        program=program,
        presets=presets,
    )


def _own_program(plan: Plan) -> str | None:
    return None if plan.presets and plan.presets.chose_program else plan.program


def _checked(plan: Plan, job: Workload) -> Plan:
    """The plan with what follows from its knobs. Raises InputError if they could not be searched."""
    check_plan(job, plan)
    view = job.program_view(plan.program)
    return dataclasses.replace(
        plan,
        step_work_varies=knob_effects.varies_step_work(plan.knobs, plan.constraints, view),
        devices_vary=bool(having(plan.knobs, "devices")),
    )


def _constraints_differ(plan: Plan, settings: Settings) -> bool:
    own = plan.presets.own_constraints if plan.presets else plan.constraints
    return settings.constraints not in (None, plan.constraints, own)


def revise_plan(plan: Plan, settings: Settings, study: str) -> Plan:
    """The plan for a resume: limits may change, but not what is searched or measured."""
    given, stored = settings.objective, plan.objective
    measured = (stored.name, stored.direction, stored.regex, stored.reduce) if stored else (None,) * 4
    asked = (given.name, given.direction, given.regex, given.selector)
    differences = {
        "knobs": bool(settings.variables) and _spaces(settings.variables) != _spaces(plan.knobs),
        "objective": any(new not in (None, old) for new, old in zip(asked, measured, strict=True)),
        "constraints": _constraints_differ(plan, settings),
        "allow": plan.presets is not None and settings.allow not in (None, plan.allow),
        "aim": settings.cheapest not in (None, plan.cheapest is not None),
        "slowdown limit": plan.cheapest and settings.max_slowdown not in (None, plan.cheapest.max_slowdown),
        "prices": plan.cheapest and settings.prices and Prices(**settings.prices) != plan.cheapest.prices,
        "guards": not set(settings.guards or ()) <= set(plan.guards),
        "probe": settings.probe is False and plan.probe,
        "program": settings.program not in (None, plan.program),
        "custom_patches": bool(settings.custom_patches) and settings.custom_patches not in plan.patches,
    }
    for what, differs in differences.items():
        if differs:
            raise InputError(
                f"A resume cannot change the {what} of '{study}': its trials would no longer compare.",
                f"Leave that out ('kubectl zentune show {study}' has the space), or start a new study.",
            )
    return _with_limits(plan, settings)


def _spaces(knobs: tuple[Knob, ...]) -> set[Knob]:
    return {dataclasses.replace(knob, reason="", role=None) for knob in knobs}


def _with_default_timeout(plan: Plan, settings: Settings) -> Plan:
    """A trial that is meant to end once its speed is known must not run for a day because it never is."""
    if plan.objective and plan.objective.reduce != "steady":
        return plan
    timeout = max(SHORT_TRIAL_TIMEOUT, 4 * (settings.min_window or 0.0))
    return dataclasses.replace(plan, timeout_per_trial=timeout)


def _with_limits(plan: Plan, settings: Settings) -> Plan:
    def said(keys: Any) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(settings, key)) is not None}

    protection = said(("scratch", "writable", "allow_writes", "priority_class"))
    plan = dataclasses.replace(
        plan, **said(_LIMITS), protection=dataclasses.replace(plan.protection, **protection)
    )
    check_limits(plan)
    return plan


def _objective(given: ObjectiveSettings, hooks: Hooks) -> Objective | None:
    direction = given.direction or "minimize"
    if hooks.extract:
        name = given.name or "value"
        return Objective(name, direction, kind=meaning_of(name).kind, source="hook")
    if given.name or (given.regex and given.direction):
        return named_objective(given.name or "value", direction, given.selector, given.regex)
    if given != ObjectiveSettings():
        raise InputError("The objective has no name.", "Add --minimize NAME or --maximize NAME.")
    return None


def _present_values(job: Workload, knobs: tuple[Knob, ...], program: str | None) -> Params:
    present = {}
    for knob in knobs:
        text = agreed(each.present for each in job.locate(knob.kind, knob.target, program))
        if text is not None:
            present[knob.name] = value_in(knob.space, text)
    return present


def _default_params(given: dict[str, Value], knobs: tuple[Knob, ...], hooks: Hooks) -> Params:
    spaces = {knob.name: knob.space for knob in knobs}
    for name in given:
        if name not in spaces and not hooks.convert:
            raise InputError(
                f"default_params names '{name}', which is not a knob.", did_you_mean(name, spaces)
            )
    return {
        name: value_in(spaces[name], str(value)) if name in spaces else value for name, value in given.items()
    }


def _cheapest(job: Workload, settings: Settings, stored: Cheapest | None = None) -> Cheapest | None:
    """What `settings` ask for. Where they are silent, `stored` stands."""
    is_wanted = stored is not None if settings.cheapest is None else settings.cheapest
    if not is_wanted:
        return None
    cheapest = stored or Cheapest(requested_by(job))
    if settings.max_slowdown is not None:
        cheapest = replace(cheapest, max_slowdown=settings.max_slowdown)
    if settings.prices:
        cheapest = replace(cheapest, given_prices=Prices(**settings.prices))
    if cheapest.prices.of(cheapest.requested) <= 0:
        raise InputError(
            f"'{job.name}' requests no GPU, cpu or memory that has a price, so it cannot be made cheaper.",
            "Give its training container requests or limits that are sure to be enough, and prices above 0.",
        )
    return cheapest
