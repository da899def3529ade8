"""What the probe is told in one trial: the variables to report, and what it is to change."""

from kubectl_zentune.frameworks.deepspeed import USE_VARIABLE
from kubectl_zentune.knobs.code import CodeKind, changed_values, places_of
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.knob import Params, Value, settings_for
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import LOADER, Inspection

_FOR_SOME_PROGRAMS = ("inputs", "jax", "keras", "options")  # the first baseline tells which of them to keep


def probe_settings(
    plan: Plan, params: Params, baseline: Inspection | None, bring_forward_at: int | None
) -> dict[str, object]:
    """`baseline` is None in the run that is to show it."""
    variables = [knob.target for knob in plan.knobs if KNOB_KINDS[knob.kind].is_variable]
    settings: dict[str, object] = {"variables": [*variables, USE_VARIABLE]}
    if plan.presets or plan.objective is None or plan.objective.is_speed:  # else it is meant to differ
        settings["compare"] = True
    settings |= dict.fromkeys(baseline.adapters if baseline else _FOR_SOME_PROGRAMS, True)
    if baseline:
        settings |= _code_orders(changed_values(settings_for(plan.knobs, params), baseline), baseline)
    else:
        settings["tunables"] = True
        names = _by_call({knob.target: None for knob in plan.knobs if knob.kind == CodeKind.name})
        names.pop(LOADER, None)
        if names:
            settings["calls"] = {"names": names, "changes": []}
    if bring_forward_at:
        # A save might replace the user's own checkpoints wherever trials may write.
        may_save = not (plan.protection.writable or plan.protection.allow_writes)
        settings["bring_forward"] = {"at": bring_forward_at, "save": may_save}
    return settings


def _by_call(values: dict[str, Value | None]) -> dict[str, dict[str, Value | None]]:
    calls: dict[str, dict[str, Value | None]] = {}
    for name in (name for name in values if "." in name):
        call, _, argument = name.partition(".")
        calls.setdefault(call, {})[argument] = values[name]
    return calls


def _code_orders(values: dict[str, Value | None], baseline: Inspection) -> dict[str, object]:
    calls = _by_call(values)
    changes = [
        {"call": call, "file": place.file, "line": place.line, "arguments": arguments}
        for call, arguments in calls.items()
        for place in places_of(call, baseline)
    ]
    others = [change for change in changes if change["call"] != LOADER]
    orders = {
        "loader": next((change for change in changes if change not in others), None),
        "calls": others and {"names": {call: [] for call in calls if call != LOADER}, "changes": others},
        "switches": {
            name: {"value": value, "places": [[each.file, each.line] for each in places_of(name, baseline)]}
            for name, value in values.items()
            if "." not in name
        },
    }
    return {key: order for key, order in orders.items() if order}
