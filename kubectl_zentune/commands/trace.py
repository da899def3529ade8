"""Walks every path through a container's command, without running it, and notes what would start."""

import operator
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kubectl_zentune.commands.container import (
    IN_CONFIG_MAP,
    ContainerInputs,
    command_words,
    mounted_text,
    starting_scope,
)
from kubectl_zentune.commands.invocations import Invocation, resolved
from kubectl_zentune.commands.launchers import base_name, starts_a_command
from kubectl_zentune.commands.shell import builtins
from kubectl_zentune.commands.shell.scope import MAX_PATHS, Scope, TooComplex, computed, merged, spaced
from kubectl_zentune.commands.shell.syntax import (
    Choice,
    Computed,
    Function,
    Redirected,
    Step,
    Subshell,
    parse_script,
)
from kubectl_zentune.commands.shell.words import Command, ShellSyntaxError
from kubectl_zentune.commands.source_text import Fixed, SpanPosition, Text, Word, excerpt, is_known
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.lines import line_at
from kubectl_zentune.model.process.time_limit import check_time

MAX_COMMANDS = 20_000
_EDITORS = ("sed", "yq", "perl")  # with -i, they change a file
_LISTERS = ("ls", "find")
_WORTH_FOLLOWING = re.compile(r"\.py\b|torchrun|python\S* -m|\b(ls|find) ")  # in a `$(...)`
REDIRECT = ">"  # the name of an invocation whose arguments are the files that a redirect writes


@dataclass
class Trace:
    scope: Scope  # at the container's start
    invocations: list[Invocation] = field(default_factory=list)
    problem: str = ""  # why the command could not be read


def trace(container: Manifest, inputs: ContainerInputs, script: Text | None = None) -> Trace:
    """Of the container's command, or of a `script` in its place."""
    scope, walker = starting_scope(container, inputs), _Walker(inputs)
    try:
        if script:
            walker.script(script, scope, Invocation(scope))
        elif container.get("command"):
            walker.start(Invocation(scope), command_words(container, scope))
        else:
            walker.start_entry_point(Invocation(scope), command_words(container, scope))
    except ShellSyntaxError as error:
        return Trace(scope, problem=str(error))
    except (TooComplex, RecursionError):
        return Trace(scope, problem="its script is too long or too deeply nested")
    return Trace(scope, walker.invocations)


@dataclass
class _Call:
    """A shell function that is running."""

    name: str
    locals: set[str] = field(default_factory=set)
    returned: list[Scope] = field(default_factory=list)


class _Walker:
    def __init__(self, inputs: ContainerInputs) -> None:
        self.inputs = inputs
        self.invocations: list[Invocation] = []
        self.functions: dict[str, tuple[Text, Sequence[Step]]] = {}
        self.calls: list[_Call] = []
        self.files: dict[str, Text] = {}  # written by the script itself
        self.config_files: Mapping[str, tuple[Text, ...]] = {}  # as `Invocation.written_files`
        self.piped_text: Text | None = None  # what the last command sent into a pipe
        self.commands_left = MAX_COMMANDS

    def start_entry_point(self, invocation: Invocation, words: Sequence[Word]) -> None:
        """With no `command`, guess from `args` what the image's entry point does with them."""
        first = words[0].value if words else ""
        is_command = words and (starts_a_command(words) or re.search(r"(^|/)env$|\.(py|sh)$", first))
        if is_command and not re.search(r"^-|\s", first):
            self.start(invocation, words)
        elif re.fullmatch(r"-[a-z]*c", first) and words[1:] and re.search(r"\s", words[1].value):
            self.script(words[1].text, invocation.scope.for_child(words[3:]), invocation)
        elif len(words) == 1 and re.search(r"\s", first) and not first.startswith("-"):
            self.script(words[0].text, invocation.scope, invocation)
        else:
            self.invocations.append(replace(invocation, arguments=tuple(words)))

    def start(self, invocation: Invocation, words: Sequence[Word], stdin: Text | None = None) -> None:
        invocation = replace(resolved(invocation, words, stdin), written_files=self.config_files)
        written = self.files.get(invocation.name or "")
        if written:
            is_shell = _is_shell_script(invocation, written)
            invocation = replace(invocation, code=written, is_shell=is_shell)
        mounted = self._mounted(invocation.name or "", invocation.scope)
        if invocation.is_shell and invocation.code:
            self.script(invocation.code, invocation.scope.for_child(invocation.arguments), invocation)
        elif not (mounted and self._follow_mounted_script(invocation, mounted)):
            self.invocations.append(replace(invocation, mounted_code=mounted))

    def _mounted(self, name: str, scope: Scope) -> Text | None:
        path = scope.path_of(name)
        if path not in self.inputs.files:
            return None
        text = mounted_text(self.inputs, path)
        return text if self.inputs.may_edit_scripts else Fixed(text.value, IN_CONFIG_MAP)

    def _follow_mounted_script(self, invocation: Invocation, script: Text) -> bool:
        """Walks a shell script from a ConfigMap. One that starts no Python is itself the program."""
        if not _is_shell_script(invocation, script):
            return False
        before = len(self.invocations)
        outer = replace(invocation, caller=replace(invocation, mounted_code=script))
        try:
            self.script(script, invocation.scope.for_child(invocation.arguments), outer)
        except ShellSyntaxError:
            del self.invocations[before:]
        if not any(map(_is_python_program, self.invocations[before:])):
            del self.invocations[before:]
        return len(self.invocations) > before

    def script(self, script: Text, scope: Scope, outer: Invocation) -> list[Scope]:
        return self._walk(script, parse_script(script.value), [scope], outer)

    def _walk(
        self, script: Text, steps: Sequence[Step], scopes: list[Scope], outer: Invocation
    ) -> list[Scope]:
        for step in steps:
            match step:
                case Choice(arms):
                    scopes = merged([end for arm in arms for end in self._walk(script, arm, scopes, outer)])
                case Subshell(inner):
                    self._walk(script, inner, scopes, outer)
                case Redirected(inner, redirects) if scopes:
                    starts = [builtins.redirected(scope, script, redirects) for scope in scopes]
                    scopes = builtins.restored(self._walk(script, inner, starts, outer), scopes[0])
                case Function(name, inner):
                    self.functions[name] = script, inner
                case Computed(name):
                    scopes = [scope.assigned(name, computed("a loop or arithmetic")) for scope in scopes]
                case Command():
                    ends = [end for at in scopes for end in self._command(script, step, at, outer)]
                    is_same = len(ends) == len(scopes) and all(map(operator.is_, ends, scopes))
                    if not (is_same or step.piped or step.background):
                        scopes = merged(ends)
        return scopes

    def _call(self, name: str, before: Scope, inside: Scope, outer: Invocation) -> list[Scope]:
        call = _Call(name)
        self.calls.append(call)
        ends = self._walk(*self.functions[name], [inside], outer) + call.returned
        self.calls.pop()
        shadowed = {key: item for key, item in before.variables.items() if key in call.locals}
        kept = ({key: item for key, item in end.variables.items() if key not in call.locals} for end in ends)
        return [
            replace(end, variables=variables | shadowed, positional=before.positional)
            for end, variables in zip(ends, kept, strict=True)
        ]

    def _substitutions(self, script: Text, command: Command, scope: Scope, outer: Invocation) -> None:
        """Notes programs and listings in `$(...)`. They seldom train, so they rank as background jobs."""
        for part in (part for word in command.words for part in word.parts if part.kind == "computed"):
            inner = excerpt(script, part.start + 2, part.end - 1)
            if script.value[part.start] == "$" and _WORTH_FOLLOWING.search(inner.value):
                before = len(self.invocations)
                with suppress(ShellSyntaxError):
                    self.script(inner, scope, replace(outer, background=True))
                found = self.invocations[before:]
                self.invocations[before:] = [
                    each for each in found if _is_python_program(each) or each.name in _LISTERS
                ]

    def _command(self, script: Text, command: Command, scope: Scope, outer: Invocation) -> list[Scope]:
        check_time()
        self.commands_left -= 1
        if self.commands_left < 0:
            raise TooComplex
        line = f"line {line_at(script.value, command.start)} of the script"
        raw = list(command.words)
        prefix = []
        while raw and builtins.ASSIGNMENT.match(script.value, raw[0].start):
            prefix.append(raw.pop(0))
        words = [word for item in raw for word in scope.words(script, item)]
        stdin = scope.joined(script, command.heredoc) if command.heredoc is not None else None
        self._substitutions(script, command, scope, outer)
        self._note_redirects(script, command, scope, words, stdin, outer)
        inner = scope
        for item in prefix:
            inner = builtins.assigned(inner, script, item, f"the assignment on {line}", export=bool(words))
        if not words:
            return [inner]
        name, inner = words[0].value, builtins.redirected(inner, script, [command])
        if name == "exec" and not words[1:]:
            return [builtins.redirected(scope, script, [command])]
        if name in self.functions and all(call.name != name for call in self.calls):
            ends = self._call(name, scope, replace(inner, positional=tuple(words[1:])), outer)
            return builtins.restored(ends, scope) if command.redirects else ends
        if self.calls and name == "return":
            self.calls[-1].returned.append(scope)
            return []
        if self.calls and name in ("local", "declare", "typeset") and "-g" not in (w.value for w in words):
            self.calls[-1].locals.update(word.value.partition("=")[0] for word in words[1:])
        if name == "eval":
            text = spaced([scope.joined(script, item.parts) for item in raw[1:]])
            if is_known(text.value.strip()[:1]):
                ends = self.script(text, inner, outer)
                return builtins.restored(ends, scope) if command.redirects else ends
            return [scope.doubted(f"eval on {line}")]
        file = words[1].value if name in ("source", ".") and words[1:] else ""
        sourced = self.files.get(file) or self._mounted(file, scope)
        if sourced:
            return self.script(sourced, scope, outer)
        ended = builtins.after_builtin(scope, script, raw, words, stdin, line)
        if ended is not None:
            return ended
        invocation = Invocation(
            inner,
            launcher=outer.launcher,
            launcher_arguments=outer.launcher_arguments,
            caller=outer.caller,
            assignment_position=SpanPosition(script, raw[0].start, raw[0].end),
            background=outer.background or command.background,
        )
        self.start(invocation, words, stdin)
        return [] if name == "exec" else [scope]

    def _note_redirects(
        self,
        script: Text,
        command: Command,
        scope: Scope,
        words: Sequence[Word],
        stdin: Text | None,
        outer: Invocation,
    ) -> None:
        targets = []
        for _, sign, raw in command.redirects:
            part = raw.parts[0]
            if part.kind == "process":
                self.script(excerpt(script, part.start + 2, part.end - 1), scope, outer)
            elif sign in builtins.WRITING_SIGNS:
                position = SpanPosition(script, raw.start, raw.end)
                targets.append(Word(scope.joined(script, raw.parts), position))
        targets = [word for word in targets if not re.fullmatch(r"\d+|-|/dev/.*", word.value)]
        if targets:
            program = Word(Fixed(REDIRECT), targets[0].position)
            self.invocations.append(Invocation(scope, program, tuple(targets)))
        name = base_name(words[0].value) if words else ""
        content = words[-1].text if name in ("echo", "printf") else stdin if name in ("cat", "tee") else None
        if name == "tee" and command.piped and content is None:
            content = self.piped_text
        self.piped_text = content if command.piped else None
        appends = any(each.sign == ">>" for each in command.redirects)
        appends |= name == "tee" and any(word.value in ("-a", "--append") for word in words)
        for target in [*targets, *(words[1:] if name == "tee" else ())]:
            self.files.pop(target.value, None)
            if content and not appends:
                self.files[target.value] = content
            self._note_written(scope.path_of(target.value), None if appends else content)
        operands = [word.value for word in words[1:] if not word.value.startswith("-")]
        if name == "cp" and len(operands) == 2:
            self._note_copy(scope.path_of(operands[0]), scope.path_of(operands[1]))
        elif name in _EDITORS and any(re.match(r"-\w*i|--in-?place", word.value) for word in words):
            for operand in operands:
                self._note_written(scope.path_of(operand), None)

    def _note_written(self, path: str, content: Text | None) -> None:
        if content is None and path not in self.config_files:
            return
        # Which branch runs is not known, so an edit must reach what each of them writes.
        texts = () if content is None else (*self.config_files.get(path, ())[-MAX_PATHS:], content)
        self.config_files = {**self.config_files, path: texts}

    def _note_copy(self, source: str, target: str) -> None:
        if not posixpath.splitext(target)[1]:
            target = posixpath.normpath(posixpath.join(target, posixpath.basename(source)))
        mounted = [mounted_text(self.inputs, source)] if source in self.inputs.files else []
        texts: Sequence[Text | None] = self.config_files.get(source, mounted) or [None]
        for text in texts:
            self._note_written(target, text)


def _is_python_program(invocation: Invocation) -> bool:
    return bool(invocation.launcher) or (invocation.by_python and not invocation.inline)


def _is_shell_script(invocation: Invocation, text: Text) -> bool:
    return not invocation.by_python and not re.match(r"#!.*python", text.value)
