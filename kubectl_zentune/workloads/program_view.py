"""What a job's training programs are given, as far as its manifest shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kubectl_zentune.editing import arguments
from kubectl_zentune.editing.editor import Editor
from kubectl_zentune.editing.programs import training_runs
from kubectl_zentune.editing.runs import Run
from kubectl_zentune.editing.text import known
from kubectl_zentune.editing.variable_knobs import value_seen
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.workloads.base import ProgramView


def common_view(editors: Sequence[Editor], nproc: int | None) -> ProgramView:
    """What the training programs of these containers have in common."""
    text = "\n".join(dict.fromkeys(editor.command_text for editor in editors))
    try:
        runs = [run for editor in editors for run in training_runs(editor.trace, editor.program)]
    except InputError:
        runs = [Run(editor.trace.scope) for editor in editors]
    names = {known(run.name) if run.name else None for run in runs}
    return ProgramView(
        name=names.pop() if len(names) == 1 else None,
        flags=_common([_values(arguments.flags_in(run.arguments)) for run in runs]),
        args=_common([_values(arguments.pairs_in(run.arguments)) for run in runs]),
        env=_common([_variables(run) for run in runs]),
        nproc=nproc,
        text=text,
    )


def _values(mentions: Sequence[arguments.Argument]) -> dict[str, str | None]:
    return {mention.name: known(mention.value or "") for mention in mentions}


def _variables(run: Run) -> dict[str, str | None]:
    return {
        name: value_seen(run, name) for name, variable in run.scope.variables.items() if variable.exported
    }


def _common(maps: Sequence[Mapping[str, str | None]]) -> dict[str, str | None]:
    """The names that all have; a value only where all agree."""
    return {
        name: value if all(other[name] == value for other in maps) else None
        for name, value in (maps[0].items() if maps else ())
        if all(name in other for other in maps)
    }
