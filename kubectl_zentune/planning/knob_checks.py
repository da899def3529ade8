"""Builds trials that never run, to tell before the first real one where it would not do as planned."""

from __future__ import annotations

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Choices
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import as_trial, safety_notes, sample_identity


def check_knobs_survive(job: Workload, plan: Plan) -> None:
    """Refuses a knob whose choices all end as one value in a trial."""
    first, last = (_values_in_trial(job, plan, index) for index in (0, -1))
    for name, (asked, given) in first.items():
        if name in last and last[name] != (asked, given) and last[name][1] == given:
            raise InputError(
                f"{name} would do nothing: to stay harmless, every trial sets it to '{given}'.",
                "Leave this knob out.",
            )


def trial_warnings(job: Workload, plan: Plan) -> list[str]:
    locations = (each for knob in plan.knobs for each in job.locate(knob.kind, knob.target, plan.program))
    warnings = [
        *(location.caution for location in locations),
        *(
            f"To stay harmless, a trial sets {name} to '{given}' in place of '{asked}'."
            for index in (0, -1)
            for name, (asked, given) in _values_in_trial(job, plan, index).items()
            if given != asked
        ),
        *safety_notes(job, plan.protection, plan.program).guesses,
        _hidden_output(job, plan),
    ]
    return list(dict.fromkeys(filter(None, warnings)))


def _values_in_trial(job: Workload, plan: Plan, index: int) -> dict[str, tuple[str, str]]:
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


def _hidden_output(job: Workload, plan: Plan) -> str | None:
    view = job.program_view(plan.program)
    if view.stdout is None or (plan.objective and plan.objective.is_duration):
        return None
    what, seen = ("output", "Nothing") if view.stderr else ("standard output", "Only standard error")
    return (
        f"The training program's {what} goes to {view.stdout}. {seen} reaches the container's log, where "
        "metrics are read. Print it too, as `2>&1 | tee FILE` does, or use --minimize duration."
    )
