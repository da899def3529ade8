"""A winner's settings, each moved to the place where the job's owner would change it."""

from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.frameworks.table import framework_of
from kubectl_zentune.frameworks.traits import JobTraits
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.profile import Inspection, value_text
from kubectl_zentune.results.code_changes import code_changes
from kubectl_zentune.workloads.base import Workload


def in_owners_places(
    job: Workload, settings: Sequence[Setting], seen: Inspection | None, program: str | None
) -> list[Setting]:
    if seen is None:
        return list(settings)
    view = job.program_view(program)
    traits = JobTraits(view, override=framework_of(view, seen).override, inspection=seen)
    moved = []
    for setting in settings:
        kind = KNOB_KINDS[setting.kind]
        option = seen.option(setting.target) if kind.is_argument and not kind.is_on_off else None
        written = [name for name in view.flags if option and {f"-{name}", f"--{name}"} & {*option.spellings}]
        if written and job.locate("flag", written[-1], program)[0].present is not None:
            setting = replace(setting, kind="flag", target=written[-1])
        # A Trainer's arguments that a parser makes come from the command, or from a config.
        for change in code_changes([setting], seen):
            is_parsed = change.call.name == "TrainingArguments" and not change.call.is_direct
            place = (traits.find(change.name) or traits.added(change.name)) if is_parsed else None
            if place and not place.is_on_off:
                setting = Setting(place.kind, place.target, value_text(change.value) or "null")
        moved.append(setting)
    return moved
