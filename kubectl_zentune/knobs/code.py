"""Settings in the program's code. The job is not edited: the probe sets them, and `export` writes them."""

import ast
from collections.abc import Iterable
from typing import ClassVar

from kubectl_zentune.knobs.base import BaseKnobKind, Job, Tunable
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting, Value, agreed
from kubectl_zentune.model.profile import LOADER, Call, Inspection, value_text

LEFTOVERS = ("gc_collect", "empty_cache", "detect_anomaly")  # on where the program has a line that does it
SWITCHES = ("compile", "cudnn_benchmark", "tf32", *LEFTOVERS)
_LEAST = {"num_workers": 0, "prefetch_factor": 1}
_BOOLEANS = ("pin_memory", "persistent_workers")
_MOST = 1024


class CodeKind(BaseKnobKind):
    name: ClassVar[KnobKind] = "code"
    option = "--code"
    is_set_by_probe = True
    prefix = ""  # makes a target the name that `--code` has for it

    def parameter_name(self, target: str) -> str:
        return f"{self.name}.{target}"

    def place(self, target: str) -> tuple[str, str]:
        return CodeKind.name, self.prefix + target

    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        call, _, argument = (self.prefix + target).partition(".")
        if target not in SWITCHES and not (call.isidentifier() and argument.isidentifier()):
            raise InputError(
                f"--code cannot set '{target}'.",
                f"Name a call and its argument, like AdamW.fused, or one of {', '.join(SWITCHES)}.",
            )
        owner = "the whole program" if not argument else "the training DataLoader" if call == LOADER else call
        return [KnobLocation(f"{owner}, through the probe", None)]

    def apply(self, job: Job, target: str, text: str, program: str | None) -> Job:
        self.locate(job, target, program)
        self.value(target, text)
        return job

    def seen(self, inspection: Inspection, target: str) -> str | None:
        call, _, argument = (self.prefix + target).partition(".")
        if not argument:
            is_on = bool(places_of(call, inspection)) if call in LEFTOVERS else inspection.switches.get(call)
            return value_text(is_on)
        if call == LOADER:
            arguments = inspection.loader.arguments if inspection.loader else {}
            if argument in ("prefetch_factor", "persistent_workers") and not arguments.get("num_workers"):
                return None  # they mean nothing without workers
            return value_text(arguments.get(argument))
        if call == "TrainingArguments" and argument in inspection.trainer:
            return value_text(inspection.trainer[argument])
        return agreed(value_text(each.values.get(argument)) for each in inspection.calls_of(call))

    def value(self, target: str, text: str) -> Value | None:
        """As Python code would write it."""
        call, _, argument = (self.prefix + target).partition(".")
        is_truth = text.lower() in ("true", "false")
        if not is_truth and (not argument or (call == LOADER and argument in _BOOLEANS)):
            raise InputError(f"{target} cannot be '{text}'.", f"Write {self.option} {target}=true,false")
        least = _LEAST.get(argument) if call == LOADER else None
        is_count = text.isascii() and text.isdigit() and len(text) <= len(str(_MOST))
        if least is not None and not (is_count and least <= int(text) <= _MOST):
            raise InputError(
                f"A DataLoader's {argument} cannot be '{text}'.",
                f"Give whole numbers from {least} to {_MOST}, like {self.option} {target}=2,4,8",
            )
        try:
            value = int(text) if is_count else ast.literal_eval(text.title() if is_truth else text)
        except (ValueError, SyntaxError):
            return text
        return value if value is None or isinstance(value, int | float | str) else text


class LoaderKind(CodeKind):
    """`--loader NAME` is `--code DataLoader.NAME`."""

    name = "loader"
    option = "--loader"
    prefix = f"{LOADER}."

    def locate(self, job: Tunable, target: str, program: str | None) -> list[KnobLocation]:
        if target not in (*_LEAST, *_BOOLEANS):
            raise InputError(f"--loader cannot set '{target}'.", did_you_mean(target, (*_LEAST, *_BOOLEANS)))
        return super().locate(job, target, program)


CODE_KINDS: dict[str, CodeKind] = {kind.name: kind for kind in (CodeKind(), LoaderKind())}


def places_of(name: str, inspection: Inspection) -> list[Call]:
    """The lines at which a `--code` name takes effect. A mode is set just before the optimizer is made."""
    call = name.partition(".")[0]
    if call in SWITCHES and call not in LEFTOVERS:
        made = inspection.calls_of("optimizer")
        return [each for each in made if call != "compile" or each.values.get("model")][:1]
    found = [each for each in inspection.calls_of(call) if each.is_direct]
    if call not in ("gc_collect", "empty_cache"):  # a library's own could not be taken out
        found = found or inspection.calls_of(call)
    return found[:1] if call == "TrainingArguments" else found  # a Trainer may make a copy of them


def changed_values(settings: Iterable[Setting], baseline: Inspection) -> dict[str, Value | None]:
    """Those that the program does not have already, by their `--code` names."""
    values = {}
    for setting in settings:
        kind = CODE_KINDS.get(setting.kind)
        value = kind.value(setting.target, setting.text) if kind else None
        if kind and (value is None or value_text(value) != kind.seen(baseline, setting.target)):
            values[kind.prefix + setting.target] = value
    return values


def why_not(name: str, value: Value | None, baseline: Inspection) -> str | None:
    """Why the probe could not give the program this value, which it does not have."""
    call = name.partition(".")[0]
    if call == "compile" and not value:
        return "the program compiles by itself"
    if call in LEFTOVERS and value:
        return "the baseline showed no line that does it"
    if places_of(name, baseline):
        return None
    if call in SWITCHES:
        return "the probe saw no line of your code make an optimizer for a model"
    if call == LOADER:
        return "the probe saw no PyTorch DataLoader feed the training"
    return f"the baseline made no call to {call} before its first update"
