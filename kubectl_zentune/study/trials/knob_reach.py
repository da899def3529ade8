"""Checks, with what the probe sees, that a trial's program really runs with its knobs' values."""

from collections.abc import Sequence

from kubectl_zentune.config.knobs import place_of
from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.knobs.code import CODE_KINDS, changed_values, why_not
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.roles import having, role_of
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.knob import Knob, Params, Setting
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.trial import TrialRecord

REPEATS_DATA = "Its loader reads a stream that does not share its data among workers, so each repeats it."


def value_seen(knob: Knob, inspection: Inspection, plan: Plan) -> str | None:
    """None where the probe cannot tell."""
    loader = inspection.loader
    if loader and having(plan.knobs, "workers") == [knob]:
        return str(loader.arguments.get("num_workers"))
    return KNOB_KINDS[knob.kind].seen(inspection, knob.target)


def ignored_knobs(
    plan: Plan, params: Params, seen: Inspection, baseline: Inspection | None
) -> dict[str, str]:
    """The knobs that were changed while the program's value stayed the baseline's, each with a message.

    A program may scale a value that it is given, so it need not be the very one that was asked for.
    """
    if baseline is None or (seen.program, seen.trains) != (baseline.program, baseline.trains):
        return {}  # a helper that runs before the training program
    ignored = {}
    for knob in plan.knobs:
        refusal = seen.refused.get(place_of(knob)[1]) if knob.kind in CODE_KINDS else None
        if refusal and knob.name in params:
            ignored[knob.name] = f"{knob.name}={knob.space.text(params[knob.name])} was not set: {refusal}."
            continue
        text = value_seen(knob, seen, plan)
        if text is None or text != value_seen(knob, baseline, plan) or knob.name not in params:
            continue
        if params[knob.name] not in (plan.present.get(knob.name), value_in(knob.space, text)):
            asked = knob.space.text(params[knob.name])
            ignored[knob.name] = (
                f"{knob.name}={asked} did not reach the program, which still runs with {text}."
            )
    return ignored


def repeats_data(seen: Inspection, baseline: Inspection | None) -> bool:
    """Whether a knob gave workers to a stream that was seen not to share its data among them."""
    before = baseline.loader if baseline else None
    if not (before and seen.loader and before.may_repeat_data and seen.loader.may_repeat_data):
        return False
    return before.arguments.get("num_workers") == 0 and seen.loader.arguments.get("num_workers") not in (0, 1)


def unreached_fault(plan: Plan, history: Sequence[TrialRecord]) -> ZentuneError | None:
    """One value may meet the program's own cap. Two, or the only other, show a knob that does nothing."""
    for knob in () if plan.presets else plan.knobs:  # nobody asked for those, so the rest go on
        present = plan.present.get(knob.name)
        ignoring = [trial for trial in history if knob.name in trial.measured.ignored_knobs]
        values = {trial.params[knob.name] for trial in ignoring}
        has_worked = any(
            trial.state == "complete" and trial.params.get(knob.name, present) != present for trial in history
        )
        others = [text for text in knob.space.sample_values if value_in(knob.space, text) != present]
        is_only_other = knob.space.size == len(knob.space.sample_values) and len(others) == 1
        if values and not has_worked and (len(values) > 1 or is_only_other):
            cure = "Tune the setting where the program takes it from, or leave this knob out."
            if role_of(knob) == "workers" and not KNOB_KINDS[knob.kind].is_set_by_probe:
                cure = "If its code sets the workers, tune them with --loader num_workers=0..8."
            return ZentuneError(ignoring[-1].message, cure)
    return None


def code_fault(plan: Plan, baseline: Inspection | None) -> ZentuneError | None:
    """Why a knob that the probe sets cannot be tried, now that the baseline has run."""
    knobs, baseline = [knob for knob in plan.knobs if knob.kind in CODE_KINDS], baseline or Inspection()
    loader = baseline.loader
    for knob in knobs:
        settings = [Setting(knob.kind, knob.target, text) for text in knob.space.sample_values]
        changes = (each for setting in settings for each in changed_values([setting], baseline).items())
        for reason in filter(None, (why_not(name, value, baseline) for name, value in changes)):
            return ZentuneError(
                f"{knob.name} cannot be set: {reason}.",
                "Tune the program's own setting, with --flag, --key or --env.",
            )
    if loader and loader.may_repeat_data and having(knobs, "workers"):
        return ZentuneError(
            f"The DataLoader on line {loader.line} of {loader.file} reads a stream that was not seen to "
            "share its data among workers, so each might repeat it.",
            "Let the dataset split its data by torch.utils.data.get_worker_info(), and start from 0 workers.",
        )
    return None
