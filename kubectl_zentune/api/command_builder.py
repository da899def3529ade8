"""`CommandBuilder`: edits the options of a command line, for hooks. They give shell text, with its quotes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import ContainerInputs, spliced
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.programs import candidates
from kubectl_zentune.commands.shell.words import ShellSyntaxError, read_word
from kubectl_zentune.commands.source_text import SpanPosition, Splice, Stored, Uneditable, Word
from kubectl_zentune.commands.trace import REDIRECT, trace
from kubectl_zentune.model.errors import InputError

_PAIR = re.compile(r"""["']?([^\s="']+)=""")
_SCRIPT = "script"  # the path of every splice


class _Mention(NamedTuple):
    """An option where the script has it."""

    head: SpanPosition
    values: list[SpanPosition]  # of `--k=v` or `k=v`, that same word
    prefix: str = ""  # what must stay in front of a new value: the `--k=` of `--k=v`

    @property
    def holds_pairs(self) -> bool:
        return not self.prefix and bool(self.values and _key_at(self.values[0]))


class CommandBuilder:
    """A command or a whole script. Options go to its training program, and all other text stays as it is."""

    def __init__(self, command: str = "") -> None:
        if not isinstance(command, str):
            raise InputError(
                f"CommandBuilder takes a string, not {type(command).__name__}.",
                "Pass the script, as in job.get_command()[2], or shlex.join(words).",
            )
        self._text = command

    def append(self, option: str) -> Self:
        """Adds an option. Values of `--k v` and `--k a=b` join those that `--k` already has."""
        key, sign, values = _parsed(option)
        lists = [each for each in self._mentions(key) if each.values and not each.prefix]
        if lists and sign == " ":
            return self._edit(_inserting(lists[0].values[-1:], " ".join(values)))
        text = key + sign + " ".join(values)
        lasts = [(each.program, *arguments.before_separator(each.arguments))[-1] for each in self._programs()]
        if not lasts:
            self._text = f"{self._text.rstrip()} {text}".lstrip()
        ends = [_span(last.expansion_position or last.position) for last in lasts if last]
        return self._edit(_inserting(ends, text))

    def update(self, option: str) -> Self:
        """Gives each mention of an option this value, in the form that it has. A missing one is added."""
        key, sign, values = _parsed(option)
        found = self._mentions(key)
        if not found:
            return self.append(option)
        if any(bool(each.values) != bool(values) for each in found):
            raise InputError(
                f"Invalid option format: {key} has {'no value' if values else 'a value'} in the command.",
                "Remove it, then append the new one.",
            )
        if sign == " " and _key_of(values[0]) and any(each.holds_pairs for each in found):
            for pair in values:
                self._update_pair(key, pair)
            return self
        return self._edit(_replacing(found if values else [], " ".join(values)))

    def remove(self, option: str) -> Self:
        """Removes `--k` with its values. `--k a` removes only the pair `a=...`."""
        key, *names = _words(option) or [""]
        words = []
        for each in self._mentions(key):
            chosen = [value for value in each.values if _key_at(value) in names]
            is_whole = not names or (chosen and chosen == each.values)
            words += [each.head, *each.values] if is_whole else chosen
        self._edit(splice for word in words for splice in word.remove())
        self._text = self._text.lstrip(" ")
        return self

    def get_command(self) -> str:
        return self._text

    def __str__(self) -> str:
        return self._text

    def _update_pair(self, key: str, pair: str) -> None:
        values = [value for each in self._mentions(key) if each.holds_pairs for value in each.values]
        same = [_Mention(value, [value]) for value in values if _key_at(value) == _key_of(pair)]
        self._edit(_replacing(same, pair) if same else _inserting(values[-1:], pair))

    def _edit(self, splices: Iterable[Splice]) -> Self:
        try:
            self._text = spliced({_SCRIPT: self._text}, splices)[_SCRIPT]
        except Uneditable as error:
            raise InputError(f"The option cannot be changed, because {error}.") from None
        return self

    def _programs(self) -> list[Invocation]:
        found = trace({}, ContainerInputs(), Stored(self._text, (_SCRIPT,)))
        if found.problem:
            raise InputError(f"The command cannot be read: {found.problem}.", "Correct or simplify it.")
        invocations = candidates(found, None) or [each for each in found.invocations if each.name != REDIRECT]
        return [each for each in invocations if each.name == invocations[-1].name]

    def _mentions(self, key: str) -> list[_Mention]:
        """Of `--k` or of `k=`: the program's, else its launcher's; and a variable."""
        mentions = (_options(each, key) + self._variable(each, key) for each in self._programs())
        return list(chain.from_iterable(mentions))

    def _variable(self, invocation: Invocation, name: str) -> list[_Mention]:
        try:
            [value] = invocation.scope.variables[name].text.replace(0, 0, "x")  # only to learn its place
            start = self._text.rindex(f"{name}=", 0, value.start + 1)
            word = SpanPosition(Stored(self._text, (_SCRIPT,)), start, read_word(self._text, start).end)
        except (KeyError, Uneditable, ShellSyntaxError, ValueError):
            return []
        return [_Mention(word, [word], f"{name}=")]


def _words(text: str) -> list[str]:
    """Each as it is written."""
    words = []
    rest = text.strip()
    while rest:
        try:
            end = read_word(rest, 0).end
        except ShellSyntaxError:
            raise InputError(f"Invalid option format: '{text}'.", "Close its quotes and brackets.") from None
        if not end or rest[end : end + 1].strip():
            raise InputError(f"Invalid option format: '{text}'.", f"Put '{rest[end]}' in quotes.")
        words.append(rest[:end])
        rest = rest[end:].lstrip()
    return words


def _parsed(option: str) -> tuple[str, str, list[str]]:
    """Its key, what parts that from its values, and those."""
    first, *values = _words(option) or [""]
    key, equals, value = first.partition("=")
    if equals:
        return key, "=", [value or "''", *values]
    if not (values or key.startswith("-")):
        raise InputError(f"Invalid option format: '{option}'.", "Write --k v, --k=v, --k or --k a=b.")
    return key, " " if values else "", values


def _options(invocation: Invocation, key: str) -> list[_Mention]:
    program, own = invocation.program, invocation.arguments
    if program and arguments.is_flag(program.value):
        own = (program, *own)
    dashes = key.removesuffix(key.lstrip("-"))
    for words in (own, invocation.launcher_arguments):
        if dashes:
            flags = arguments.flags_named(words, key)
            found = [flag for flag in flags if flag.word.value.startswith(dashes + flag.name)]
        else:
            found = arguments.pairs_named(words, key)
        if found:
            return [_mention(argument, words) for argument in found]
    return []


def _mention(argument: arguments.Argument, words: Sequence[Word]) -> _Mention:
    head = _span(argument.word.position)
    if argument.holder is argument.word:
        return _Mention(head, [head], argument.word.value[: argument.offset])
    values = [argument.holder, *arguments.further_values(argument, words)] if argument.holder else []
    return _Mention(head, [_span(word.position) for word in values])


def _span(position: object) -> SpanPosition:
    assert isinstance(position, SpanPosition)  # a script has no list items
    return position


def _key_of(text: str) -> str | None:
    found = _PAIR.match(text)
    return found[1] if found else None


def _key_at(word: SpanPosition) -> str | None:
    return _key_of(word.text.value[word.start : word.end])


def _inserting(after: Iterable[SpanPosition], text: str) -> Iterator[Splice]:
    for word in after:
        yield from word.text.replace(word.end, word.end, f" {text}")


def _replacing(mentions: Iterable[_Mention], text: str) -> Iterator[Splice]:
    """All the values of each become this text."""
    for _, (first, *rest), prefix in mentions:
        yield from first.text.replace(first.start, first.end, prefix + text)
        for word in rest:
            yield from word.remove()
