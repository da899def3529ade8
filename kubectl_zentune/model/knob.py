"""A knob is a place in a job and the values to try there."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.model.space import Params, Space

KnobKind = Literal["env", "flag", "switch", "arg", "key", "code", "loader", "field"]
KnobRole = Literal[
    "workers",  # of the data loader
    "loader",  # its other settings, as presets know them
    "micro-batch",
    "accumulation",
    "batch",  # any other size of a batch
    "sequence",  # the size of a sample
    "devices",
    "resources",  # a request or a limit of `cpu` or `memory`
    "threads",
    "runtime",  # a preset's variable for the allocator or the network
    "maths",  # it may change what is learned, but not the work in a step
    "speed",  # nothing else is known to change
]


@dataclass(frozen=True)
class Knob:
    name: str  # the parameter's name
    kind: KnobKind
    target: str  # a variable, a flag without its dashes, a key, or a field
    space: Space
    reason: str = ""  # why a preset picked it
    role: KnobRole | None = None  # as a preset knew it; ask `knobs.roles.role_of`


@dataclass(frozen=True)
class Setting:
    """One value at one place. A switch's text is `true` or `false`."""

    kind: KnobKind
    target: str
    text: str


@dataclass(frozen=True)
class KnobLocation:
    """Where a knob takes effect in one pod set, and the value that the program gets today."""

    where: str  # for people: "Worker: export on line 3 of the script"
    present: str | None  # None when unset or known only at run time
    caution: str = ""  # a sentence, where the edit may do less than people expect
    unnamed_file: str = ""  # the mounted file that it changes, if the program is not told to read that


def settings_for(knobs: Iterable[Knob], params: Params) -> list[Setting]:
    return [
        Setting(knob.kind, knob.target, knob.space.text(params[knob.name]))
        for knob in knobs
        if knob.name in params
    ]


def agreed(values: Iterable[str | None]) -> str | None:
    """A setting's value, if every place that has the setting gives the same."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
