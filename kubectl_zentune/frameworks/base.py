"""The parts of a framework's description."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.program import ProgramView

# From a dotted key of the config and a value to the words that set it. A Boolean is `true` or `false`.
Override = Callable[[str, str], Setting]


@dataclass(frozen=True)
class Framework:
    name: str
    recognises: Callable[[ProgramView], bool]
    override: Override | None = None  # None where the command line cannot change a key of the config


def as_flag(key: str, text: str) -> Setting:
    return Setting("flag", key, text)


def as_pair(key: str, text: str) -> Setting:
    return Setting("arg", key, text)


def as_flag_or_negation(key: str, text: str) -> Setting:
    """For a parser that gives a Boolean no value: `--compile.enable` or `--compile.no-enable`."""
    if text.lower() == "true":
        return Setting("switch", key, "true")
    if text.lower() == "false":
        section, dot, name = key.rpartition(".")
        return Setting("switch", f"{section}{dot}no-{name}", "true")
    return as_flag(key, text)


def runs(pattern: str) -> Callable[[ProgramView], bool]:
    """Recognises a framework by words of the command."""
    return lambda view: re.search(pattern, view.text) is not None


def has_option(view: ProgramView, pattern: str) -> bool:
    """Whether a flag or a `key=value` argument has this name, written with `_`."""
    return any(re.fullmatch(pattern, name.replace("-", "_")) for name in (*view.flags, *view.args))
