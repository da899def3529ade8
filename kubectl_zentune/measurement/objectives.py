"""Makes an objective from what the user said, or from what the baseline printed."""

from __future__ import annotations

from collections.abc import Iterable

from kubectl_zentune.logs.metrics.metric_names import classify, speed_preference
from kubectl_zentune.model.objective import Direction, Objective, Reduce
from kubectl_zentune.model.plan import Plan


def named_objective(name: str, direction: Direction, reduce: Reduce | None, regex: str | None) -> Objective:
    kind = classify(name).kind
    is_speed = Objective(name, direction, kind=kind).is_speed
    default: Reduce = "steady" if is_speed and kind != "run-time" and regex is None else "last"
    return Objective(name, direction, reduce or default, regex, kind)


def speed_objective(name: str) -> Objective:
    return named_objective(name, "maximize" if classify(name).kind == "rate" else "minimize", None, None)


def misleads(name: str, plan: Plan) -> bool:
    """Whether the knobs change what one unit of this metric stands for."""
    traits = classify(name)
    return (traits.per_step and plan.step_work_varies) or (
        (traits.per_step or traits.per_device) and plan.devices_vary
    )


def best_speed(names: Iterable[str], plan: Plan) -> str | None:
    return min((name for name in names if not misleads(name, plan)), key=speed_preference, default=None)
