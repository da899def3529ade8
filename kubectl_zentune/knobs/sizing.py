"""Keeps the node and process counts in a command in step with the job's size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import BY_OPERATOR
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import LAUNCHERS, option_name
from kubectl_zentune.commands.programs import label
from kubectl_zentune.commands.source_text import Uneditable
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable
from kubectl_zentune.model.errors import InputError

Measure = Literal["nodes", "nproc", "total"]

MAX_NODES = 10_000
AUTOMATIC = ("auto", "cpu", "gpu")  # the words that torchrun takes in place of a count of processes

_LAUNCHER_FLAGS: dict[str, Measure] = {
    **dict.fromkeys(("nnodes", "num-machines", "num-nodes"), "nodes"),
    **dict.fromkeys(
        ("nproc-per-node", "num-gpus", "num-accelerators", "devices", "npernode", "ppn"), "nproc"
    ),
    **dict.fromkeys(("num-processes", "np"), "total"),
}
# These follow only where they held the old count, since a program may mean something else by them.
_PROGRAM_NAMES: dict[str, Sequence[Measure]] = {
    **dict.fromkeys(("nnodes", "num-nodes", "n-nodes", "nodes", "num-machines", "node-count"), ("nodes",)),
    "pet-nnodes": ("nodes",),
    **dict.fromkeys(("nproc", "nproc-per-node", "gpus-per-node", "gpu-per-node", "devices"), ("nproc",)),
    **dict.fromkeys(("num-gpus", "n-gpus", "ngpus"), ("nproc", "total")),
    **dict.fromkeys(("world-size", "num-processes", "total-processes"), ("total", "nodes")),
}


@dataclass(frozen=True)
class Size:
    nodes: int | None  # None: a placeholder, or known only at run time
    nproc: int | None

    def of(self, measure: Measure) -> int | None:
        total = self.nodes * self.nproc if self.nodes and self.nproc else None
        return {"nodes": self.nodes, "nproc": self.nproc, "total": total}[measure]


@dataclass(frozen=True)
class WrittenCount:
    where: str  # for people
    count: int | None  # None: known only at run time


def as_count(value: object) -> int | None:
    return int(str(value)) if str(value).isdecimal() and len(str(value)) < 10 else None


def count_text(count: int | None) -> str | None:
    return str(count) if count else None


def checked_count(field: str, text: str) -> int:
    count = as_count(text)
    if not count:
        raise InputError(f"{field} cannot be '{text}'.", "Give a whole number from 1 up.")
    return count


def written_nproc(editor: Editor, nodes: int | None) -> WrittenCount | None:
    """Where the command itself says how many processes a node runs."""
    for invocation in receiving_invocations(editor):
        for flag, measure in _launcher_counts(invocation):
            where, count = f"--{flag.name} of {invocation.launcher}", as_count(flag.value)
            if measure == "nproc":
                return WrittenCount(where, count)
            if measure == "total":
                return WrittenCount(where, count // nodes if count and nodes else None)
        for occurrence in () if invocation.launcher else _program_counts(invocation):
            count = as_count(occurrence.value)
            if count and _measures(occurrence.name) == ("nproc",):
                return WrittenCount(f"{occurrence.name} of {label(invocation)}", count)
    return None


def follows_operator(editor: Editor) -> bool:
    """Whether the operator's PET_NPROC_PER_NODE may decide how many processes start."""
    if "PET_NPROC_PER_NODE" in " ".join([editor.command_text, *editor.inputs.files.values()]):
        return True
    return any(
        LAUNCHERS[invocation.launcher] is LAUNCHERS["torchrun"]
        if invocation.launcher
        else not invocation.by_python
        for invocation in receiving_invocations(editor)
    )


def no_launcher_error() -> InputError:
    return InputError(
        "nproc would do nothing: the command has no torchrun, and no launcher option that counts processes.",
        "Start the program with torchrun. If it reads PET_NPROC_PER_NODE itself, tune the job's own field "
        "by its path from 'spec.'.",
    )


def resized(editor: Editor, old: Size, new: Size) -> Editor:
    """`editor` already sees the operator's variables for the new size."""
    invocations = receiving_invocations(editor)
    is_standalone = any(
        arguments.flags_named(invocation.launcher_arguments, "standalone") for invocation in invocations
    )
    if is_standalone and new.nodes != old.nodes and new.nodes != 1:
        raise InputError(
            "nodes cannot be raised: with --standalone, each node would train alone.",
            "Remove --standalone from the command.",
        )
    for name, variable in invocations[0].scope.variables.items():
        count = _followed(name, variable.value, old, new)
        if count and variable.where != BY_OPERATOR:
            editor = set_variable(editor, name, count, outdo_unread=False, exported=False)
    counts = _Counts(editor, old, new)
    try:
        return editor.edit_until_stable(receiving_invocations, counts.next_edit)
    except Uneditable as error:
        raise InputError(
            f"The counts in the command cannot follow the job's size, because {error}.",
            "Remove --nnodes and --nproc-per-node from it: torchrun gets both from the operator.",
        ) from None


class _Counts:
    """Brings the counts among a command's arguments from the old size to the new."""

    def __init__(self, editor: Editor, old: Size, new: Size) -> None:
        self._old, self._new = old, new
        occurrences = [
            occurrence
            for invocation in receiving_invocations(editor)
            for occurrence in _program_counts(invocation)
        ]
        # Decided once: after an edit, a new count may look like another old one.
        self._wanted = {each.name: _followed(each.name, each.value, old, new) for each in occurrences}

    def next_edit(self, editor: Editor, invocation: Invocation) -> Editor | None:
        wanted = [
            (occurrence, self._wanted.get(occurrence.name)) for occurrence in _program_counts(invocation)
        ]
        wanted += [
            (flag, self._for_launcher(flag, measure)) for flag, measure in _launcher_counts(invocation)
        ]
        for occurrence, count in wanted:
            if count and occurrence.value not in (count, f"{count}:{count}"):
                return editor.spliced(occurrence.set_to(count))
        return None

    def _for_launcher(self, flag: arguments.Argument, measure: Measure) -> str | None:
        old, new = self._old, self._new
        count = new.of(measure)
        if measure == "total" and count is None and new != old:
            raise Uneditable(f"--{flag.name} is not a plain number")
        # `--nnodes $WORLD_SIZE` goes wrong when nproc changes, since the operator multiplies the two.
        went_stale = measure == "nodes" and new.nproc != old.nproc and as_count(flag.value) == new.of("total")
        return str(count) if count and (count != old.of(measure) or went_stale) else None


def _launcher_counts(invocation: Invocation) -> Iterator[tuple[arguments.Argument, Measure]]:
    of_mpi: dict[str, Measure] = {"n": "total", "N": "nproc"} if invocation.launcher.startswith("mpi") else {}
    for flag in arguments.flags_in(invocation.launcher_arguments):
        measure = (_LAUNCHER_FLAGS | of_mpi).get(option_name(flag.name))
        if flag.holder and measure:
            yield flag, measure


def _program_counts(invocation: Invocation) -> list[arguments.Argument]:
    occurrences = arguments.flags_and_pairs_in(invocation.arguments)
    return [occurrence for occurrence in occurrences if _measures(occurrence.name)]


def _measures(name: str) -> Sequence[Measure]:
    return _PROGRAM_NAMES.get(option_name(name.lower().rpartition(".")[2]), ())


def _followed(name: str, value: str | None, old: Size, new: Size) -> str | None:
    """The new count for a name that held the old one."""
    for measure in _measures(name):
        if as_count(value) and as_count(value) == old.of(measure):
            count = new.of(measure)
            return str(count) if count and count != old.of(measure) else None
    return None
