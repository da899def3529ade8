"""A bare command line or script, edited with shell text that the caller has already quoted."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.programs import candidates
from kubectl_zentune.commands.shell.words import ShellSyntaxError, read_word
from kubectl_zentune.commands.source_text import SpanPosition, Splice, Stored, Uneditable, Word
from kubectl_zentune.commands.trace import REDIRECT, trace_script
from kubectl_zentune.model.errors import InputError


def words_of(text: str) -> list[str]:
    """The words of a piece of shell text, each as written."""
    words, position = [], 0
    for found in re.finditer(r"\S+", text):
        start = found.start()
        if start < position:
            continue  # inside the quotes of the word before
        try:
            position = read_word(text, start).end
        except ShellSyntaxError:
            raise InputError(f"Invalid option format: '{text}'.", "Close its quotes and brackets.") from None
        if position == start or text[position : position + 1].strip():
            raise InputError(f"Invalid option format: '{text}'.", f"Put '{text[position]}' in quotes.")
        words.append(text[start:position])
    return words


@dataclass(frozen=True)
class Written:
    """One word of the script."""

    position: SpanPosition
    prefix: str = ""  # what must stay in front of a new value: the `--k=` of `--k=v`

    @property
    def text(self) -> str:
        return self.position.text.value[self.position.start : self.position.end]


@dataclass(frozen=True)
class WrittenOption:
    head: Written
    values: Sequence[Written]
    joined: bool  # `--k=v`, or a `k=v` argument


class CommandLine:
    def __init__(self, text: str) -> None:
        self.text = text

    def options(self, key: str) -> list[WrittenOption]:
        """Each occurrence of `--k` or of `k=`: the program's, else its launcher's; and a variable."""
        invocations = self._invocations()
        options = [option for invocation in invocations for option in _options_of(invocation, key)]
        return options + [option for each in invocations for option in self._assignment(each, key)]

    def _assignment(self, invocation: Invocation, name: str) -> list[WrittenOption]:
        variable = invocation.scope.variables.get(name)
        if variable is None:
            return []
        try:
            [value] = variable.text.replace(0, 0, "x")  # only to learn where its value is written
            start = self.text.rindex(f"{name}=", 0, value.start + 1)
            position = SpanPosition(Stored(self.text, ()), start, read_word(self.text, start).end)
        except (Uneditable, ShellSyntaxError, ValueError):
            return []
        return [WrittenOption(Written(position), [Written(position, f"{name}=")], joined=True)]

    def append(self, text: str) -> None:
        ends = [
            [invocation.program, *arguments.before_separator(invocation.arguments)][-1]
            for invocation in self._invocations()
        ]
        if not ends:
            self.text = f"{self.text.rstrip()} {text}".lstrip()
        positions = [word.expansion_position or word.position for word in ends if word]
        self._apply(lambda: [splice for position in positions for splice in _after(_spanned(position), text)])

    def insert_after(self, word: Written, text: str) -> None:
        self._apply(lambda: _after(word.position, text))

    def replace(self, changes: Sequence[tuple[Sequence[Written], str]]) -> None:
        """Each group of words becomes its text."""

        def splices() -> list[Splice]:
            made = []
            for (first, *rest), text in changes:
                position = first.position
                made += position.text.replace(position.start, position.end, first.prefix + text)
                made += [splice for word in rest for splice in word.position.remove()]
            return made

        self._apply(splices)

    def remove(self, words: Sequence[Written]) -> None:
        self._apply(lambda: [splice for word in words for splice in word.position.remove()])
        self.text = self.text.lstrip(" ")

    def _invocations(self) -> list[Invocation]:
        found = trace_script(Stored(self.text, ()))
        if found.problem:
            raise InputError(f"The command cannot be read: {found.problem}.", "Correct or simplify it.")
        invocations = candidates(found, None) or [
            invocation for invocation in found.invocations if invocation.name != REDIRECT
        ]
        return [invocation for invocation in invocations if invocation.name == invocations[-1].name]

    def _apply(self, make: Callable[[], list[Splice]]) -> None:
        try:
            splices = set(make())
        except Uneditable as error:
            raise InputError(f"The option cannot be changed, because {error}.") from None
        for splice in sorted(splices, key=lambda each: (each.start, each.end), reverse=True):
            self.text = f"{self.text[: splice.start]}{splice.new}{self.text[splice.end :]}"


def _after(position: SpanPosition, text: str) -> list[Splice]:
    return position.text.replace(position.end, position.end, f" {text}")


def _spanned(position: object) -> SpanPosition:
    assert isinstance(position, SpanPosition)  # a script has no list items
    return position


def _options_of(invocation: Invocation, key: str) -> list[WrittenOption]:
    own = (
        [invocation.program, *invocation.arguments]
        if invocation.program and arguments.is_flag(invocation.program.value)
        else invocation.arguments
    )
    for words in (own, invocation.launcher_arguments):
        if key.startswith("-"):
            dashes = key[: len(key) - len(key.lstrip("-"))]
            flags = arguments.flags_named(words, option_name(key))
            found = [flag for flag in flags if flag.word.value.startswith(dashes + flag.name)]
        else:
            found = arguments.pairs_named(words, key)
        if found:
            return [_written(argument, words) for argument in found]
    return []


def _written(argument: arguments.Argument, words: Sequence[Word]) -> WrittenOption:
    head = Written(_spanned(argument.word.position))
    if argument.holder is argument.word:
        return WrittenOption(
            head, [Written(head.position, argument.word.value[: argument.offset])], joined=True
        )
    values = [argument.holder, *arguments.further_values(argument, words)] if argument.holder else []
    return WrittenOption(head, [Written(_spanned(word.position)) for word in values], joined=False)
