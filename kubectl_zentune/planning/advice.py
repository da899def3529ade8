"""What people should know about a plan before its trials run, and again before they adopt its winner."""

from __future__ import annotations

from kubectl_zentune.frameworks.traits import plain_key
from kubectl_zentune.measurement.objectives import misleads
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning import knob_effects
from kubectl_zentune.planning.knob_checks import trial_warnings
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.offers import Baseline, ranked_offers, traits_of
from kubectl_zentune.planning.typos import likely_typos
from kubectl_zentune.workloads.base import Workload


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
    for offer in ranked_offers(traits):
        keys = {plain_key(place.name) for place in offer.values}
        names = [knob.name for knob in plan.knobs if plain_key(knob.target.rpartition(":")[2]) in keys]
        if offer.needs and not offer.changes_global_batch:  # which the constraints decide
            learning += [name for name in names if name not in learning]
        if offer.caution and names:
            cautions.append(f"{', '.join(names)}: {offer.caution}")
    return [*knob_effects.learning_cautions(learning, plan), *dict.fromkeys(cautions)]
