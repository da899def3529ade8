"""Picks the training program from all that a command starts."""

import re
from collections.abc import Iterable, Sequence

from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import UTILITIES, base_name
from kubectl_zentune.commands.source_text import COMPUTED, UNDEFINED, shown
from kubectl_zentune.commands.trace import Trace
from kubectl_zentune.model.errors import InputError

_TRAINS = re.compile(r"train|tune|sft|fit|axolotl|llamafactory|swift|^trl$|^litgpt$", re.IGNORECASE)
_HELPS = re.compile(
    r"setup|install|download|fetch|prep|wait|monitor|env|init|check|clean|upload|sync|convert|export|eval",
    re.IGNORECASE,
)
_READS_ARGUMENTS = re.compile(
    r"argv|argparse|parse_(?:known_)?args|from_cli|CLI\("
    r"|(?:import|from) +(?:click|typer|fire|hydra|absl|tyro|docopt|draccus)\b|\b(?:runpy|main|cli_main)\(\)"
)
SPELL_IT_OUT = "Write the program and its arguments into the container's `command`, or tune with --env."


def label(invocation: Invocation) -> str:
    if invocation.program is None:
        return "the image's entry point"
    return "the inline code" if invocation.inline else shown(invocation.program.value)


def _labels(invocations: Iterable[Invocation]) -> str:
    return ", ".join(dict.fromkeys(map(label, invocations)))


def is_utility(invocation: Invocation) -> bool:
    return not invocation.launcher and bool(UTILITIES.fullmatch(base_name(invocation.name or "")))


def is_opaque(invocation: Invocation) -> bool:
    """Whether the whole command is known only at run time, as in `bash -c "$CMD"`."""
    is_unknown = invocation.name is not None and not invocation.name.strip(COMPUTED + UNDEFINED)
    return is_unknown and not (invocation.arguments or invocation.launcher or invocation.by_python)


def ignores_arguments(invocation: Invocation) -> bool:
    return invocation.code is not None and not _READS_ARGUMENTS.search(invocation.code.value)


def sets_variable_itself(invocation: Invocation, name: str) -> bool:
    """Whether the program's code, where we can see it, assigns the variable without looking at it first."""
    code = invocation.code or invocation.mounted_code
    if code is None or len(re.findall(rf"\b{re.escape(name)}\b", code.value)) != 1:
        return False
    return bool(re.search(rf"^[^#\n]*environ\[.{re.escape(name)}.\] *=(?!=)", code.value, re.MULTILINE))


def candidates(found: Trace, program: str | None) -> list[Invocation]:
    """The invocations of the programs that are most likely to train."""
    invocations = [invocation for invocation in found.invocations if not is_utility(invocation)]
    if program and found.invocations:
        return _named(found.invocations, program)
    best = max(map(_rank, invocations), default=0)
    chosen = [invocation for invocation in invocations if _rank(invocation) == best]
    if all(_helps(invocation) and not invocation.launcher for invocation in chosen):
        return [each for each in invocations if _rank(each) == best or not each.inline]
    if all(_helps(invocation) or _TRAINS.search(base_name(invocation.name or "")) for invocation in chosen):
        return [invocation for invocation in chosen if not _helps(invocation)] or chosen
    return chosen


def likelihood(found: Trace) -> int:
    """How much a command looks like training, next to others; 0 if it starts no program."""
    ranks = [_rank(each) - 2 * _helps(each) for each in candidates(found, None)]
    return max(1, *ranks) if ranks else 0


def training_invocations(found: Trace, program: str | None) -> list[Invocation]:
    """Every start of the one training program."""
    if found.problem:
        raise InputError(f"The command cannot be read: {found.problem}.", "Correct or simplify the script.")
    invocations = candidates(found, program)
    if not invocations:
        raise InputError("The command starts no training program.", "Name it with --program WORD.")
    if len({invocation.name for invocation in invocations}) > 1:
        hint = "Name the one that trains with --program WORD."
        raise InputError(f"The command starts several programs: {_labels(invocations)}.", hint)
    return invocations


def _named(invocations: Sequence[Invocation], word: str) -> list[Invocation]:
    for matches in (
        lambda each: word in (each.name, base_name(each.name or "")),
        lambda each: word == base_name(each.name or "").rpartition(".")[0],
        lambda each: not is_utility(each) and (word in label(each) or word == each.launcher),
        lambda each: not is_utility(each) and each.caller and word in label(each.caller),
    ):
        named = list(filter(matches, invocations))
        if named:
            return named
    names = _labels(each for each in invocations if not is_utility(each)) or "no program"
    raise InputError(f"The command does not start '{word}'.", f"It starts {names}. Correct --program.")


def is_named_for_training(name: str) -> bool:
    return bool(_TRAINS.search(name)) and (bool(_TRAINS.match(name)) or not _HELPS.search(name))


def _helps(invocation: Invocation) -> bool:
    name = base_name(invocation.name or "")
    return bool(_HELPS.search(name)) and not _TRAINS.match(name)


def _rank(invocation: Invocation) -> int:
    name = base_name(invocation.name or "")
    if invocation.launcher:
        return 3 if invocation.inline or _helps(invocation) else 4
    if invocation.inline or (invocation.background and not _TRAINS.search(name)):
        return 1
    if invocation.by_python or (not _helps(invocation) and (name.endswith(".sh") or _TRAINS.search(name))):
        return 3
    return 1 if _helps(invocation) else 2
