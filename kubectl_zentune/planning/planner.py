"""Turns a job and its settings into a plan, and refuses what could not work."""

from __future__ import annotations

import dataclasses
import secrets
from collections.abc import Sequence
from typing import Any

from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.logs.metrics.metric_names import classify
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.constraint import Constraint
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import Knob, Setting
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.space import Params, Value
from kubectl_zentune.planning import knob_effects
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.knob_checks import check_knobs_survive
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.planning.space_checks import check_space
from kubectl_zentune.workloads.base import Workload

# What may differ between a study and its resume, since earlier results stay true.
_LIMITS = (
    "n_trials", "budget", "parallel", "baseline", "early_stop", "confirm", "min_window", "sampler", "seed",
    "timeout_per_trial", "start_timeout",
)  # fmt: skip
_CHOICES_REHEARSED = 16
SHORT_TRIAL_TIMEOUT = 3600.0


def make_plan(
    source: Workload,
    settings: Settings,
    hooks: Hooks,
    source_log: str = "",
    documents: Sequence[Manifest] = (),
) -> Plan:
    patches = (settings.custom_patches,) if settings.custom_patches else ()
    source.validate()
    job = patched_clone(source, patches)
    job.validate()
    knobs, constraints = settings.variables, settings.constraints or ()
    if not knobs and not hooks.convert:
        picked = pick_knobs(job, settings.program, source_log, documents)
        knobs, constraints = picked.knobs, (*picked.constraints, *constraints)
    for expression in constraints:
        Constraint(expression).check_names(knob.name for knob in knobs)
    plan = Plan(
        knobs=knobs,
        objective=_objective(settings.objective, hooks),
        constraints=constraints,
        present=_present_values(job, knobs, settings.program),
        default_params=_default_params(settings.default_params or {}, knobs, hooks),
        program=settings.program,
        patches=patches,
        step_work_varies=knob_effects.varies_step_work(
            knobs, constraints, job.program_view(settings.program)
        ),
        devices_vary=knob_effects.varies_devices(knobs),
        probe=settings.probe is not False and hooks.extract is None,
        seed=secrets.randbits(31),
    )
    plan = _with_limits(_with_default_timeout(plan, settings), settings)
    _check_values(job, plan)
    check_knobs_survive(job, plan)
    check_space(plan)
    return plan


def revise_plan(plan: Plan, settings: Settings, study: str) -> Plan:
    """The plan for a resume: limits may change, but not what is searched or measured."""
    given, stored = settings.objective, plan.objective
    measured = (stored.name, stored.direction, stored.regex, stored.reduce) if stored else (None,) * 4
    asked = (given.name, given.direction, given.regex, given.selector)
    differences = {
        "knobs": bool(settings.variables) and _spaces(settings.variables) != _spaces(plan.knobs),
        "objective": any(new not in (None, old) for new, old in zip(asked, measured, strict=True)),
        "constraints": settings.constraints not in (None, plan.constraints),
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
    return {dataclasses.replace(knob, reason="") for knob in knobs}


def _with_default_timeout(plan: Plan, settings: Settings) -> Plan:
    """A trial that is meant to end once its speed is known must not run for a day because it never is."""
    if plan.objective and plan.objective.reduce != "steady":
        return plan
    timeout = max(SHORT_TRIAL_TIMEOUT, 4 * (settings.min_window or 0.0))
    return dataclasses.replace(plan, timeout_per_trial=timeout)


def _with_limits(plan: Plan, settings: Settings) -> Plan:
    def said(keys: Any) -> dict[str, Any]:
        return {key: value for key in keys if (value := getattr(settings, key)) is not None}

    protection = said(("scratch", "writable", "priority_class"))
    plan = dataclasses.replace(
        plan, **said(_LIMITS), protection=dataclasses.replace(plan.protection, **protection)
    )
    if plan.objective is None and not plan.baseline:
        raise InputError(
            "With no objective the baseline's log decides, but --no-baseline skips that run.",
            "Name one with --minimize NAME or --maximize NAME.",
        )
    return plan


def _objective(given: ObjectiveSettings, hooks: Hooks) -> Objective | None:
    direction = given.direction or "minimize"
    if hooks.extract:
        name = given.name or "value"
        return Objective(name, direction, kind=classify(name).kind, source="hook")
    if given.name or (given.regex and given.direction):
        return named_objective(given.name or "value", direction, given.selector, given.regex)
    if given != ObjectiveSettings():
        raise InputError("The objective has no name.", "Add --minimize NAME or --maximize NAME.")
    return None


def _present_values(job: Workload, knobs: tuple[Knob, ...], program: str | None) -> Params:
    present = {}
    for knob in knobs:
        texts = {location.present for location in job.locate(knob.kind, knob.target, program)}
        if len(texts) == 1 and (text := texts.pop()) is not None:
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


def _check_values(job: Workload, plan: Plan) -> None:
    """A value that cannot be set is refused now, and not hours into the study."""
    for knob in plan.knobs:
        *first, last = knob.space.sample_values
        for text in dict.fromkeys([*first[: _CHOICES_REHEARSED - 1], last]):
            job.with_settings([Setting(knob.kind, knob.target, text)], plan.program).validate()
