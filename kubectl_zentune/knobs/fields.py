"""Knobs in the manifest itself: the job's size, its resources, or a field named by its path."""

from __future__ import annotations

from kubectl_zentune.knobs.base import BaseKnobKind, Job, Tunable
from kubectl_zentune.knobs.resources import RESOURCE_FIELDS
from kubectl_zentune.model.knob import KnobLocation

_SIZE_FIELDS = ("nodes", "nproc")


class FieldKind(BaseKnobKind):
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
