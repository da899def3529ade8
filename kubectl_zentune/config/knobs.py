"""Knobs as the command line writes them, and the rules for a set of knobs."""

import re
import shlex
from collections.abc import Sequence

from kubectl_zentune.config.spaces import fixed_switch, format_space, parse_space
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import SWITCH, Knob, KnobKind, Space


def make_knob(name: str, kind: KnobKind, target: str, space: Space) -> Knob:
    rules = KNOB_KINDS[kind]
    name, target = rules.plain_name(name), rules.plain_name(target)
    if not name or not re.fullmatch(rules.target_pattern, target, re.ASCII):
        raise InputError(
            f"'{target}' cannot be the name for {rules.option}.", "Check it for stray characters."
        )
    return Knob(name, kind, target, space)


def parse_knob(kind: KnobKind, text: str) -> Knob:
    """One `--env NAME=SPACE` and the like. `--switch NAME=true` fixes a switch, as `export` needs."""
    name, equals, space = text.partition("=")
    option = KNOB_KINDS[kind].option
    if KNOB_KINDS[kind].is_on_off:
        if equals and space not in SWITCH.texts:
            raise InputError(f"--switch {text}: a switch has no values.", f"Use --switch {name}, or --flag.")
        return make_knob(name, kind, name, fixed_switch(is_on=space == "true") if equals else SWITCH)
    if not equals:
        raise InputError(f"{option} {text} has no values.", f"Write it like: {option} {name or 'NAME'}=1..8")
    try:
        return make_knob(KNOB_KINDS[kind].parameter_name(name), kind, name, parse_space(space))
    except InputError as error:
        raise InputError(f"{option} {name}: {error.message}", error.hint) from None


def format_knob(knob: Knob) -> str:
    kind = KNOB_KINDS[knob.kind]
    is_bare = kind.is_on_off and knob.space.size == 2
    text = knob.target if is_bare else f"{knob.target}={format_space(knob.space)}"
    return f"{kind.option} {shlex.quote(text)}"


def place_of(knob: Knob) -> tuple[str, str]:
    """Equal for two knobs that would overwrite each other."""
    return KNOB_KINDS[knob.kind].place(knob.target)


def check_distinct(knobs: Sequence[Knob]) -> None:
    for index, knob in enumerate(knobs):
        for other in knobs[:index]:
            if other.name == knob.name:
                raise InputError(f"Two knobs are named '{knob.name}'.", "Drop one, or name them in --config.")
            if place_of(other) == place_of(knob):
                raise InputError(f"'{other.name}' and '{knob.name}' set the same thing.", "Drop one of them.")
