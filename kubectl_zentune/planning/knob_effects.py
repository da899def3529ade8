"""What knobs may change besides speed: what is learned, the work in a step, the number of devices."""

from collections.abc import Sequence

from kubectl_zentune.frameworks.pytorch import GLOBAL_BATCH
from kubectl_zentune.frameworks.table import framework_of
from kubectl_zentune.frameworks.traits import JobTraits
from kubectl_zentune.knobs.roles import BATCH_ROLES, SIZE_ROLES, having, role_named, role_of
from kubectl_zentune.model.expressions import Constraint, identifier, metrics_of
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import Knob, Params
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan


def _product_is_fixed(batch: Sequence[Knob], constraints: Sequence[str]) -> bool:
    names = {identifier(knob.name) for knob in batch}
    return len(names) > 1 and any("==" in text and names <= Constraint(text).names for text in constraints)


def _global_batch_is_fixed(batch: Sequence[Knob], view: ProgramView) -> bool:
    """Such a program accumulates as many micro-batches as its global batch needs."""
    traits = JobTraits(view)
    total = traits.written(rf"(.*\.)?{GLOBAL_BATCH}") or traits.variables(rf"(\w+_)?{GLOBAL_BATCH}")
    return bool(total) and all(role_of(knob) == "micro-batch" for knob in batch)


def varies_step_work(knobs: Sequence[Knob], constraints: Sequence[str], view: ProgramView) -> bool:
    batch = having(knobs, *BATCH_ROLES)
    # Lightning's log counts micro-batches, so there a fixed product is not enough.
    same = _global_batch_is_fixed(batch, view) or (
        framework_of(view).counts_updates and _product_is_fixed(batch, constraints)
    )
    return bool(batch and not same) or bool(having(knobs, "sequence"))


def may_resize_steps(plan: Plan, params: Params, reference: Params) -> bool:
    """Whether two runs differ in a setting of the batch, the sequence or the devices."""
    before = plan.present | reference
    changed = {name for name, value in (plan.present | params).items() if value != before.get(name)}
    sizing = {knob.name for knob in having(plan.knobs, *SIZE_ROLES)}
    if (plan.step_work_varies or plan.devices_vary) and changed & sizing:
        return True
    by_hook = changed - {knob.name for knob in plan.knobs}  # of which only the names are known
    return any(role_named(name) in SIZE_ROLES for name in by_hook)


def learning_knobs(knobs: Sequence[Knob], constraints: Sequence[str], view: ProgramView) -> list[str]:
    """The names of the knobs that may change what the model learns."""
    batch = having(knobs, *BATCH_ROLES)
    sizing = batch + having(knobs, "devices")
    if _global_batch_is_fixed(batch, view) or _product_is_fixed(sizing, constraints):
        sizing = []
    return [knob.name for knob in knobs if knob in sizing or role_of(knob) in ("sequence", "maths")]


def learning_cautions(names: Sequence[str], plan: Plan) -> list[str]:
    """None where a guard or the objective checks what is learned."""
    is_guarded = any(meaning_of(name).is_learned for name in metrics_of(plan.guards))
    if not names or is_guarded or (plan.objective and not plan.objective.is_speed):
        return []
    return [
        f"{', '.join(names)} may change what the model learns, and this study measures only speed. "
        "Check the winner's quality before you adopt it."
    ]
