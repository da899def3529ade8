"""The parts of a framework's description."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.frameworks.settings.base import SpeedSetting
from kubectl_zentune.frameworks.traits import Override, Place
from kubectl_zentune.model.jobs.program import ProgramView


@dataclass(frozen=True)
class Framework:
    name: str
    recognises: Callable[[ProgramView], bool]
    override: Override | None = None  # None where the command line cannot change a key of the config
    settings: tuple[SpeedSetting, ...] = ()
    probe_name: str | None = None  # `Inspection.framework` of any program whose loop it runs
    counts_updates: bool = False  # its log's steps are optimizer updates, and not passes
    # Keys whose names do not tell what the program does at the path.
    paths: Mapping[str, Literal["input", "output"]] = field(default_factory=dict)


def as_flag(key: str, text: str) -> Place:
    return Place.flag(key, text)


def as_pair(key: str, text: str) -> Place:
    return Place("arg", key, text)


def runs(pattern: str) -> Callable[[ProgramView], bool]:
    """Recognises a framework by words of the command."""
    return lambda view: re.search(pattern, view.text) is not None


def has_option(view: ProgramView, pattern: str) -> bool:
    """Whether a flag, a `key=value` argument or a config file's key has this name, written with `_`."""
    names = [*view.flags, *view.args, *(key for values in view.files.values() for key in values)]
    return any(re.fullmatch(pattern, name.replace("-", "_")) for name in names)
