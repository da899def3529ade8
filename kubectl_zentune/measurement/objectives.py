"""Makes an objective from what the user said, or from what the baseline showed."""

from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import PACE, Direction, Objective, Reduce
from kubectl_zentune.model.plan import Plan


def named_objective(name: str, direction: Direction, reduce: Reduce | None, regex: str | None) -> Objective:
    if (name, direction, reduce, regex) == (PACE, "maximize", None, None):
        return Objective(PACE, direction, "steady", kind="rate")
    kind = meaning_of(name).kind
    is_speed = Objective(name, direction, kind=kind).is_speed
    default: Reduce = "steady" if is_speed and kind != "run-time" and regex is None else "last"
    return Objective(name, direction, reduce or default, regex, kind)


def speed_objective(name: str) -> Objective:
    return named_objective(name, "maximize" if meaning_of(name).kind == "rate" else "minimize", None, None)


def misleads(name: str, plan: Plan) -> bool:
    """Whether the knobs change what one unit of this metric stands for."""
    traits = meaning_of(name)
    return (traits.per_step and plan.step_work_varies) or (
        (traits.per_step or traits.per_device) and plan.devices_vary
    )
