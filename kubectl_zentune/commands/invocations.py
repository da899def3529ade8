"""Follows one command through its launchers to what really runs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubectl_zentune.commands.arguments import flags_named
from kubectl_zentune.commands.launchers import (
    LAUNCHERS,
    PYTHON,
    SHELLS,
    UTILITIES,
    base_name,
    launcher_at,
    option_name,
    own_word_count,
    starts_a_command,
)
from kubectl_zentune.commands.shell.scope import Scope, Variable, assignment_in
from kubectl_zentune.commands.source_text import Fixed, Text, Word, WordPosition, is_known

MPI_HOSTFILE_VARIABLE = "OMPI_MCA_orte_default_hostfile"


@dataclass(frozen=True)
class Invocation:
    """One start of a command, on one path through the script."""

    scope: Scope
    program: Word | None = None  # None: the image's entry point
    arguments: tuple[Word, ...] = ()
    by_python: bool = False
    inline: bool = False  # the code stands in the command, and has no file name
    code: Text | None = None  # the program's text, where the manifest holds it
    launcher: str = ""  # the distributed launcher
    launcher_arguments: tuple[Word, ...] = ()
    assignment_position: WordPosition | None = None  # `NAME=value` before this reaches the program
    assignment_needs_env: bool = False
    is_remote: bool = False  # a launcher starts it in another pod, without this one's variables
    rank_position: WordPosition | None = None  # the start of the command that mpirun runs for each rank
    background: bool = False
    is_shell: bool = False  # `code` is a script, and `arguments` are its $1, $2, ...
    mounted_code: Text | None = None  # the program's text, where a ConfigMap holds it
    caller: Invocation | None = None  # the script from a ConfigMap that starts this one
    # What the script has written so far, by path: a text for each place that writes it, or none if unknown.
    written_files: Mapping[str, tuple[Text, ...]] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        return None if self.program is None or self.inline else self.program.value


def resolved(invocation: Invocation, words: Sequence[Word], stdin: Text | None = None) -> Invocation:
    """`invocation`, completed with what the command `words` starts."""
    name, rest = base_name(words[0].value), words[1:]
    found = launcher_at(words)
    script = flags_named(rest, "c") if name in ("su", "runuser", "flock") else []
    if name == "env":
        inner = _through_env(invocation, rest)
    elif found:
        inner = _through_launcher(invocation, found[0], words[found[1] :])
    elif PYTHON.fullmatch(name):
        return _python(invocation, words, stdin)
    elif name in SHELLS:
        return _shell(invocation, words, stdin)
    elif script and script[0].holder:
        return replace(invocation, program=words[0], code=script[0].holder.text, is_shell=True)
    else:
        inner = invocation, _wrapped(words)
    if inner[1]:
        return resolved(*inner, stdin)
    return replace(invocation, program=words[0], arguments=tuple(rest), by_python=name.endswith(".py"))


def _wrapped(words: Sequence[Word]) -> Sequence[Word]:
    """The command that an unknown wrapper, such as an entry-point script, is given."""
    head = words[0].value
    if head.endswith(".py") or UTILITIES.fullmatch(base_name(head)):
        return ()
    is_interpreter = not is_known(base_name(head))  # `$PYTHON train.py`
    for index in range(1, len(words)):
        previous = words[index - 1].value
        is_value = previous.startswith("-") and previous not in ("--", "-u") and "=" not in previous
        is_script = is_interpreter and words[index].value.endswith(".py")
        if not is_value and (is_script or (words[index + 1 :] and starts_a_command(words[index:]))):
            return words[index:]
    return ()


def _through_env(invocation: Invocation, words: Sequence[Word]) -> tuple[Invocation, Sequence[Word]]:
    scope = invocation.scope
    while words:
        text = words[0].value
        assignment = assignment_in(words[0].text)
        if text in ("-i", "-", "--ignore-environment"):
            scope = replace(scope, variables={}, overridable_by="env -i")
        elif text in ("-u", "--unset") and words[1:]:
            scope, words = scope.without(words[1].value), words[1:]
        elif text.startswith(("-u", "--unset=")):
            scope = scope.without(text.removeprefix("--unset=").removeprefix("-u"))
        elif text in ("-C", "--chdir") and words[1:]:
            scope, words = replace(scope, folder=words[1].value), words[1:]
        elif assignment:
            name, _, value = assignment
            scope = scope.assigned(name, Variable(value.value, "an argument of env", value, in_script=True))
        elif not text.startswith("-"):
            at = words[0].position
            return replace(invocation, scope=scope, assignment_position=at, assignment_needs_env=False), words
        words = words[1:]
    return invocation, ()


def _through_launcher(
    invocation: Invocation, name: str, words: Sequence[Word]
) -> tuple[Invocation, Sequence[Word]]:
    count = own_word_count(LAUNCHERS[name], words)
    own, command = words[:count], words[count:]
    options = {option_name(word.value) for word in own if word.value.startswith("-")}
    if not command or (name == "command" and options & {"v", "V"}):
        return invocation, ()
    if LAUNCHERS[name].distributed:
        arguments = (*invocation.launcher_arguments, *own)
        invocation = replace(invocation, launcher=name, launcher_arguments=arguments)
    is_mpi = name in ("mpirun", "mpiexec")
    names_hosts = options & {"H", "host", "hosts", "hostfile", "machinefile", "f"}
    has_hosts = names_hosts or MPI_HOSTFILE_VARIABLE in invocation.scope.variables
    is_remote = (is_mpi and has_hosts) or name == "ray job submit"
    if is_remote:
        invocation = replace(invocation, is_remote=True)
    if is_mpi:
        invocation = replace(invocation, rank_position=command[0].position)
    if is_remote or (name == "sudo" and not options & {"E", "preserve-env"}):
        invocation = replace(
            invocation,
            scope=invocation.scope.doubted(name),
            assignment_position=command[0].position,
            assignment_needs_env=True,
        )
    return (replace(invocation, scope=_forwarded(invocation.scope, own)) if is_mpi else invocation), command


def _forwarded(scope: Scope, words: Sequence[Word]) -> Scope:
    """The scope after mpirun's `-x NAME`, `-x NAME=value` and `-genv NAME value`."""
    for index, word in enumerate(words[1:], 1):
        option = words[index - 1].value
        assignment = assignment_in(word.text) if option == "-x" else None
        if option in ("-genv", "-env") and words[index + 1 :]:
            assignment = word.value, False, words[index + 1].text
        if assignment:
            name, _, value = assignment
            scope = scope.assigned(name, Variable(value.value, "an option of mpirun", value, in_script=True))
        elif option == "-x" and word.value in scope.variables:
            scope = scope.assigned(word.value, replace(scope.variables[word.value], overridable_by=""))
    return scope


def _python(invocation: Invocation, words: Sequence[Word], stdin: Text | None) -> Invocation:
    invocation = replace(invocation, by_python=True)
    index = 1
    while index < len(words):
        word, rest = words[index], words[index + 1 :]
        if rest and re.fullmatch(r"-[a-zA-Z]*c", word.value):
            code, *arguments = rest
            return replace(invocation, program=code, arguments=tuple(arguments), inline=True, code=code.text)
        if rest and re.fullmatch(r"-[a-zA-Z]*m", word.value):
            if launcher_at(rest):
                return resolved(invocation, rest)
            return replace(invocation, program=rest[0], arguments=tuple(rest[1:]))
        if word.value == "-":
            return replace(invocation, program=word, arguments=tuple(rest), inline=True, code=stdin)
        holds_options = not is_known(base_name(word.value)) and rest and rest[0].value.endswith(".py")
        if not word.value.startswith("-") and not holds_options:
            return replace(invocation, program=word, arguments=tuple(rest))
        index += 2 if word.value in ("-W", "-X") else 1
    return replace(invocation, program=words[-1], inline=True, code=stdin or Fixed(""))


def _shell(invocation: Invocation, words: Sequence[Word], stdin: Text | None) -> Invocation:
    index = 1
    has_script = False
    while index < len(words) and words[index].value.startswith(("-", "+")):
        option = words[index].value
        is_short = not option.startswith("--")
        has_script |= is_short and "c" in option
        index += 1 + (option.lower().count("o") if is_short else option in ("--rcfile", "--init-file"))
    rest = words[index:]
    if has_script and rest:
        script = rest[0]
        return replace(invocation, program=script, arguments=tuple(rest[2:]), code=script.text, is_shell=True)
    if rest:
        inner = _wrapped(rest)
        if inner:
            return resolved(invocation, inner, stdin)
        return replace(invocation, program=rest[0], arguments=tuple(rest[1:]))
    return replace(invocation, program=words[0], code=stdin or Fixed(""), is_shell=True)
