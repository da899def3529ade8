"""What the probe is told in one trial: the variables to report, and what it is to change."""

from __future__ import annotations

from kubectl_zentune.frameworks.deepspeed import USE_VARIABLE
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.loader import loader_value
from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.space import Params


def probe_settings(
    plan: Plan, params: Params, baseline: Inspection | None, bring_forward_at: int | None
) -> dict[str, object]:
    variables = [knob.target for knob in plan.knobs if KNOB_KINDS[knob.kind].is_variable]
    settings: dict[str, object] = {"variables": [*variables, USE_VARIABLE]}
    if plan.presets or plan.objective is None or plan.objective.is_speed:  # else it is meant to differ
        settings["compare"] = True
    arguments = {
        setting.target: loader_value(setting.target, setting.text)
        for setting in settings_for(plan.knobs, params)
        if KNOB_KINDS[setting.kind].is_set_by_probe
    }
    loader = baseline.loader if baseline else None
    if arguments and loader:
        settings["loader"] = {"file": loader.file, "line": loader.line, "arguments": arguments}
    if bring_forward_at:
        # A save might replace the user's own checkpoints wherever trials may write.
        may_save = not (plan.protection.writable or plan.protection.allow_writes)
        settings["bring_forward"] = {"at": bring_forward_at, "save": may_save}
    return settings
