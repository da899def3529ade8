"""Picks the training program from all that a command starts."""

from __future__ import annotations

import re
from collections.abc import Sequence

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


def label(run: Invocation) -> str:
    if run.program is None:
        return "the image's entry point"
    return "the inline code" if run.inline else shown(run.program.value)


def is_utility(run: Invocation) -> bool:
    return not run.launcher and bool(UTILITIES.fullmatch(base_name(run.name or "")))


def is_opaque(run: Invocation) -> bool:
    """Whether the whole command is known only at run time, as in `bash -c "$CMD"`."""
    is_unknown = run.name is not None and not run.name.strip(COMPUTED + UNDEFINED)
    return is_unknown and not (run.arguments or run.launcher or run.by_python)


def ignores_arguments(run: Invocation) -> bool:
    return run.code is not None and not _READS_ARGUMENTS.search(run.code.value)


def sets_variable_itself(run: Invocation, name: str) -> bool:
    """Whether the program's code, where we can see it, assigns the variable without looking at it first."""
    code = run.code or run.mounted_code
    if code is None or len(re.findall(rf"\b{re.escape(name)}\b", code.value)) != 1:
        return False
    return bool(re.search(rf"^[^#\n]*environ\[.{re.escape(name)}.\] *=(?!=)", code.value, re.MULTILINE))


def candidates(found: Trace, program: str | None) -> list[Invocation]:
    """The runs of the programs that are most likely to train."""
    runs = [run for run in found.runs if not is_utility(run)]
    if program and found.runs:
        return _named(found.runs, program)
    best = max(map(_rank, runs), default=0)
    chosen = [run for run in runs if _rank(run) == best]
    if all(_helps(run) and not run.launcher for run in chosen):
        return [run for run in runs if _rank(run) == best or not run.inline]
    if all(_helps(run) or _TRAINS.search(base_name(run.name or "")) for run in chosen):
        return [run for run in chosen if not _helps(run)] or chosen
    return chosen


def training_runs(found: Trace, program: str | None) -> list[Invocation]:
    """Every start of the one training program."""
    if found.problem:
        raise InputError(f"The command cannot be read: {found.problem}.", "Correct or simplify the script.")
    runs = candidates(found, program)
    if not runs:
        raise InputError("The command starts no training program.", "Name it with --program WORD.")
    if len({run.name for run in runs}) > 1:
        names = ", ".join(dict.fromkeys(map(label, runs)))
        raise InputError(
            f"The command starts several programs: {names}.", "Name the one that trains with --program WORD."
        )
    return runs


def _named(runs: Sequence[Invocation], word: str) -> list[Invocation]:
    for matches in (
        lambda run: word in (run.name, base_name(run.name or "")),
        lambda run: word == base_name(run.name or "").rpartition(".")[0],
        lambda run: not is_utility(run) and (word in label(run) or word == run.launcher),
        lambda run: not is_utility(run) and run.caller and word in label(run.caller),
    ):
        if named := list(filter(matches, runs)):
            return named
    names = ", ".join(dict.fromkeys(label(run) for run in runs if not is_utility(run))) or "no program"
    raise InputError(f"The command does not start '{word}'.", f"It starts {names}. Correct --program.")


def _helps(run: Invocation) -> bool:
    name = base_name(run.name or "")
    return bool(_HELPS.search(name)) and not _TRAINS.match(name)


def _rank(run: Invocation) -> int:
    name = base_name(run.name or "")
    if run.launcher:
        return 3 if run.inline or _helps(run) else 4
    if run.inline or (run.background and not _TRAINS.search(name)):
        return 1
    if run.by_python or (not _helps(run) and (name.endswith(".sh") or _TRAINS.search(name))):
        return 3
    return 1 if _helps(run) else 2
