"""Arguments of the training `DataLoader`. The job is not edited: the probe sets them in each trial."""

from __future__ import annotations

from kubectl_zentune.knobs.base import BaseKnobKind, Job, Tunable
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.model.profile import Inspection, value_text

_LEAST = {"num_workers": 0, "prefetch_factor": 1}
_BOOLEANS = ("pin_memory", "persistent_workers")
_MOST = 1024


class LoaderKind(BaseKnobKind):
    name = "loader"
    option = "--loader"
    is_set_by_probe = True

    def parameter_name(self, target: str) -> str:
        return f"loader.{target}"

    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        if target not in (*_LEAST, *_BOOLEANS):
            raise InputError(f"--loader cannot set '{target}'.", did_you_mean(target, (*_LEAST, *_BOOLEANS)))
        return [KnobLocation("the training DataLoader, through the probe", None)]

    def apply(self, job: Job, target: str, text: str, program: str | None) -> Job:
        self.locate(job, target, program)
        loader_value(target, text)
        return job

    def seen(self, inspection: Inspection, target: str) -> str | None:
        arguments = inspection.loader.arguments if inspection.loader else {}
        if target in ("prefetch_factor", "persistent_workers") and not arguments.get("num_workers"):
            return None  # they mean nothing without workers
        return value_text(arguments.get(target))


def loader_value(name: str, text: str) -> int | bool:
    """As Python code would write it."""
    if name in _BOOLEANS:
        if text.lower() not in ("true", "false"):
            raise InputError(
                f"A DataLoader's {name} cannot be '{text}'.", f"Write --loader {name}=true,false"
            )
        return text.lower() == "true"
    least = _LEAST[name]
    if not (text.isascii() and text.isdigit() and len(text) < 9 and least <= int(text) <= _MOST):
        raise InputError(
            f"A DataLoader's {name} cannot be '{text}'.",
            f"Give whole numbers from {least} to {_MOST}, like --loader {name}=2,4,8",
        )
    return int(text)
