"""What a trial's settings suggest about the size of its steps."""

from __future__ import annotations

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Params, Value
from kubectl_zentune.model.work import KnobChanges
from kubectl_zentune.planning import knob_effects


def knob_changes(plan: Plan, params: Params, reference: Params) -> KnobChanges:
    """`reference` has the settings of the run to compare with; the job's own fill in the rest."""
    before = plan.present | reference
    changed = {name: value for name, value in (plan.present | params).items() if value != before.get(name)}
    ratios = {name: _ratio(value, before.get(name)) for name, value in changed.items()}
    may_resize = plan.step_work_varies or plan.devices_vary
    sizing = [name for name in knob_effects.sizing_knobs(plan.knobs) if may_resize and name in changed]
    return KnobChanges(
        tuple(ratio for ratio in ratios.values() if ratio),
        resizes=bool(sizing),
        size_ratio=ratios[sizing[0]] if len(sizing) == 1 else None,
        by_hook=not changed.keys() <= {knob.name for knob in plan.knobs},
    )


def _ratio(value: Value, before: Value | None) -> float | None:
    if isinstance(value, bool | str) or isinstance(before, bool | str | None) or min(value, before) <= 0:
        return None
    return value / before
