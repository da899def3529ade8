"""What a job's training programs are given, as far as its manifest shows."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import LAUNCHERS, option_name
from kubectl_zentune.commands.source_text import known, shown
from kubectl_zentune.knobs.config_files import ConfigFile, config_files
from kubectl_zentune.knobs.variables import value_seen
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import agreed

_PRINTERS = ("tail", "cat")


def common_view(editors: Sequence[Editor], nproc: int | None) -> ProgramView:
    """What the training programs of these containers have in common."""
    text = "\n".join(dict.fromkeys(editor.command_text for editor in editors))
    try:
        started = [(editor, invocation) for editor in editors for invocation in editor.training()]
    except InputError:
        started = [(editor, Invocation(editor.trace.scope)) for editor in editors]
    invocations = [invocation for _, invocation in started]
    files = [file for editor, invocation in started for file in config_files(editor, invocation)]
    return ProgramView(
        name=agreed(known(each.name) if each.name else None for each in invocations),
        flags=_common([_values(arguments.flags_in(invocation.arguments)) for invocation in invocations]),
        args=_common([_values(arguments.pairs_in(invocation.arguments)) for invocation in invocations]),
        launcher_flags=_common(
            [_values(arguments.flags_in(invocation.launcher_arguments)) for invocation in invocations]
        ),
        env=_common([_variables(invocation) for invocation in invocations]),
        files=_file_values(files),
        unread_files=tuple(dict.fromkeys(shown(file.path) for file in files if not file.is_readable)),
        nproc=nproc,
        text=text,
        stdout=_hiding_file(
            [invocation.scope.stdout or _launcher_log(invocation, "1") for invocation in invocations], editors
        ),
        stderr=_hiding_file(
            [invocation.scope.stderr or _launcher_log(invocation, "2") for invocation in invocations], editors
        ),
    )


def _file_values(files: Sequence[ConfigFile]) -> dict[str, dict[str, str | None]]:
    versions: dict[str, list[Mapping[str, str | None]]] = {}
    for file in files:
        if file.is_readable:
            versions.setdefault(shown(file.path), []).append(file.values())
    return {path: _common(values) for path, values in versions.items()}


def _hiding_file(files: Sequence[str | None], editors: Sequence[Editor]) -> str | None:
    """The file that a stream goes to, unless one program keeps the stream or the script prints the file."""
    printers = (
        invocation
        for editor in editors
        for invocation in editor.trace.invocations
        if invocation.name in _PRINTERS
    )
    printed = [
        word.value for invocation in printers if not invocation.scope.stdout for word in invocation.arguments
    ]
    hidden = [file for file in files if file and not any(fnmatchcase(file, each) for each in printed)]
    return shown(hidden[0]) if hidden and len(hidden) == len(files) else None


def _launcher_log(invocation: Invocation, descriptor: str) -> str | None:
    """torchrun's `--redirects` takes a stream's descriptor, or 3 for both."""
    if LAUNCHERS.get(invocation.launcher) is not LAUNCHERS["torchrun"]:
        return None
    flags = {option_name(flag.name): flag.value for flag in arguments.flags_in(invocation.launcher_arguments)}
    is_redirected = flags.get("redirects", flags.get("r")) in (descriptor, "3")
    return (
        f"{invocation.launcher}'s log folder" if is_redirected and not flags.keys() & {"tee", "t"} else None
    )


def _values(occurrences: Sequence[arguments.Argument]) -> dict[str, str | None]:
    return {occurrence.name: known(occurrence.value or "") for occurrence in occurrences}


def _variables(invocation: Invocation) -> dict[str, str | None]:
    return {
        name: value_seen(invocation, name)
        for name, variable in invocation.scope.variables.items()
        if variable.exported
    }


def _common(maps: Sequence[Mapping[str, str | None]]) -> dict[str, str | None]:
    """The names that all have; a value only where all agree."""
    return {
        name: agreed(other[name] for other in maps)
        for name in (maps[0] if maps else ())
        if all(name in other for other in maps)
    }
