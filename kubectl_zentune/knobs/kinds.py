"""The table of knob kinds."""

from kubectl_zentune.knobs.arguments import FlagKind, KeyValueKind, SwitchKind
from kubectl_zentune.knobs.base import BaseKnobKind, Job, Tunable
from kubectl_zentune.knobs.code import CODE_KINDS
from kubectl_zentune.knobs.keys import KeyKind
from kubectl_zentune.knobs.resources import RESOURCE_FIELDS
from kubectl_zentune.knobs.variables import VariableKind
from kubectl_zentune.model.knob import KnobKind, KnobLocation

_SIZE_FIELDS = ("nodes", "nproc")


class FieldKind(BaseKnobKind):
    """In the manifest itself: the job's size, its resources, or a field named by its path."""

    name = "field"
    option = "--set"
    target_pattern = r"\S+"
    changes_spec = True

    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        field = job.fields.aliases.get(target, target)
        if field in _SIZE_FIELDS:
            return job.locate_size(field, program)
        if field in RESOURCE_FIELDS:
            return job.locate_resource(field, program)
        return [job.locate_path(field)]

    def apply(self, job: Job, target: str, text: str, program: str | None) -> Job:
        field = job.fields.aliases.get(target, target)
        if field in _SIZE_FIELDS:
            return job.with_size(field, text, program)
        if field in RESOURCE_FIELDS:
            return job.with_resource(field, text)
        return job.with_path(field, text, program)


KNOB_KINDS: dict[KnobKind, BaseKnobKind] = {
    kind.name: kind
    for kind in (
        VariableKind(),
        FlagKind(),
        SwitchKind(),
        KeyValueKind(),
        KeyKind(),
        *CODE_KINDS.values(),
        FieldKind(),
    )
}
