"""What people should know about a plan before its trials run, and again before they adopt its winner."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from kubectl_zentune.frameworks.traits import plain_key
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.measurement.objectives import misleads
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import Choices, Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning import knob_effects
from kubectl_zentune.planning.checks import values_in_trial
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.offers import Baseline, ranked_offers, traits_of
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import safety_notes

_NEAR = 0.93  # one wrong letter in a long name; `num-workers` and `num-layers` are further apart


def study_warnings(source: Workload, plan: Plan) -> list[str]:
    """All that is said when a study starts, by `tune` and by `watch` alike."""
    job = patched_clone(source, plan.patches)
    return [
        *source.cautions(),
        *plan_warnings(plan, job),
        *likely_typos(plan.knobs, job.program_view(plan.program)),
        *trial_warnings(job, plan),
    ]


def plan_warnings(plan: Plan, job: Workload) -> list[str]:
    warnings: list[str] = []
    objective = plan.objective
    if plan.presets:
        warnings += plan.presets.cautions
    else:
        warnings += _cautions_for_named_knobs(plan, job)
    if objective and not objective.is_pace and misleads(objective.name, plan):
        warnings.append(
            f"'{objective.name}' is measured per step or per device, and the knobs change the work in a step "
            "or the number of devices. Prefer a total, such as samples a second or the run time."
        )
    if objective and plan.min_window and objective.reduce != "steady":
        warnings.append(f"--min-window does nothing here: '{objective.name}' is not reduced by steady.")
    if objective and objective.kind != "other" and not objective.is_speed:
        warnings.append(f"To {objective.direction} '{objective.name}' is to look for the slowest settings.")
    return warnings


def _cautions_for_named_knobs(plan: Plan, job: Workload) -> list[str]:
    """What the framework's description says of each, and else what its name suggests."""
    traits = traits_of(job, plan.program, Baseline())
    learning = knob_effects.learning_knobs(plan.knobs, plan.constraints, traits.view)
    cautions = []
    for offer in ranked_offers(traits, []):
        keys = {plain_key(place.name) for place in offer.values}
        names = [knob.name for knob in plan.knobs if plain_key(knob.target.rpartition(":")[2]) in keys]
        if offer.needs and not offer.changes_global_batch:  # which the constraints decide
            learning += [name for name in names if name not in learning]
        if offer.caution and names:
            cautions.append(f"{', '.join(names)}: {offer.caution}")
    return [*knob_effects.learning_cautions(learning, plan), *dict.fromkeys(cautions)]


def trial_warnings(job: Workload, plan: Plan) -> list[str]:
    locations = (each for knob in plan.knobs for each in job.locate(knob.kind, knob.target, plan.program))
    warnings = [
        *(location.caution for location in locations),
        *(
            f"To stay harmless, a trial sets {name} to '{given}' in place of '{asked}'."
            for index in (0, -1)
            for name, (asked, given) in values_in_trial(job, plan, index).items()
            if given != asked
        ),
        *safety_notes(job, plan.protection, plan.program).guesses,
        _hidden_output(job, plan),
    ]
    return list(dict.fromkeys(filter(None, warnings)))


def _hidden_output(job: Workload, plan: Plan) -> str | None:
    view = job.program_view(plan.program)
    if view.stdout is None or (plan.objective and plan.objective.is_duration):
        return None
    what, seen = ("output", "Nothing") if view.stderr else ("standard output", "Only standard error")
    return (
        f"The training program's {what} goes to {view.stdout}. {seen} reaches the container's log, where "
        "metrics are read. Print it too, as `2>&1 | tee FILE` does, or use --minimize duration."
    )


def likely_typos(knobs: Sequence[Knob], view: ProgramView) -> Iterator[str]:
    """Knobs that would take effect as typed, yet are likely not what was meant."""
    for knob in knobs:
        if knob.reason:
            continue  # a preset picked it
        kind = KNOB_KINDS[knob.kind]
        known = {_plain(name): name for name in kind.given(view)}
        name = _plain(knob.target)
        near = [] if name in known else get_close_matches(name, known, 1, _NEAR)
        if near:
            yield f"The job has no '{knob.target}', so it is added. Did you mean '{known[near[0]]}'?"
        keys = [key for values in view.files.values() for key in values if _plain(key).split(".")[-1] == name]
        if keys and kind.is_argument and name not in known and knob.target not in keys:
            yield f"The command has no '{knob.target}', so it is added. Did you mean --key {keys[0]}?"
        if kind.is_on_off and f"no_{name}" in known:
            yield f"The command also has --{known[f'no_{name}']}, which stays. To tune that, name it instead."
        texts = knob.space.texts if isinstance(knob.space, Choices) else ()
        ends = re.fullmatch(r"(\d+)-(\d+)", texts[0]) if len(texts) == 1 else None
        if ends:
            yield f"{knob.name} gets the one value '{texts[0]}'. For a range, write {ends[1]}..{ends[2]}."


def _plain(name: str) -> str:
    return name.lstrip("+").replace("-", "_")
