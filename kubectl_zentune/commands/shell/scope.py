"""What a shell knows at one point of a script, and how it expands words there."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubectl_zentune.commands.shell.words import Part, RawWord, read_parts
from kubectl_zentune.commands.source_text import (
    COMPUTED,
    UNDEFINED,
    Derived,
    Fixed,
    Piece,
    SpanPosition,
    Text,
    Word,
    excerpt,
    is_known,
)

MAX_PATHS = 32  # beyond this, variables that differ between paths count as unknown
MAX_TEXT = 1 << 20
MAX_VARIABLES = 2500  # each assignment copies them all

_REFERENCE = re.compile(r"(\w+|[@*])(\[[@*]\])?(?:(:?)([-=?+])(.*))?", re.ASCII | re.DOTALL)


class TooComplex(Exception):
    """The script is past one of the limits."""


@dataclass(frozen=True)
class Variable:
    """Two are equal when they have one value from one place, so that like paths through a script merge."""

    value: str
    where: str  # for people
    text: Text = field(compare=False)
    exported: bool = True
    in_script: bool = False
    items: tuple[Word, ...] | None = field(default=None, compare=False)  # an array's
    overridable_by: str = ""  # something that ran later and that we cannot read


def computed(where: str, *, in_script: bool = True) -> Variable:
    return Variable(COMPUTED, where, Fixed(COMPUTED), in_script=in_script)


@dataclass(frozen=True)
class Scope:
    variables: Mapping[str, Variable]
    positional: tuple[Word, ...] = ()
    folder: str | None = None
    exports_all: bool = False
    has_hidden_variables: bool = False  # from envFrom or a sourced file
    overridable_by: str = ""  # for a variable that is not in `variables`
    stdout: str | None = None  # the file that it goes to; None for the container's log
    stderr: str | None = None

    def assigned(self, name: str, variable: Variable) -> Scope:
        if len(variable.value) > MAX_TEXT or len(self.variables) > MAX_VARIABLES:
            raise TooComplex
        return replace(self, variables={**self.variables, name: variable})

    def path_of(self, name: str) -> str:
        """A file's path. It stays relative where the working folder is not known."""
        return posixpath.normpath(posixpath.join(self.folder or "", name))

    def without(self, name: str) -> Scope:
        return replace(self, variables={key: item for key, item in self.variables.items() if key != name})

    def doubted(self, cause: str) -> Scope:
        variables = {name: replace(item, overridable_by=cause) for name, item in self.variables.items()}
        return replace(self, variables=variables, overridable_by=cause, has_hidden_variables=True)

    def for_child(self, positional: Sequence[Word]) -> Scope:
        variables = {name: item for name, item in self.variables.items() if item.exported}
        return replace(self, variables=variables, positional=tuple(positional), exports_all=False)

    def joined(self, script: Text, parts: Sequence[Part]) -> Text:
        """The parts as one string, as in an assignment."""
        return Derived([self._piece(script, part) for part in parts])

    def words(self, script: Text, raw: RawWord) -> list[Word]:
        """The arguments that one written word becomes."""
        position = SpanPosition(script, raw.start, raw.end)
        listed = self._listed(raw.parts[0]) if len(raw.parts) == 1 else None
        if listed is not None:
            # A function's "$@" serves every caller, so an addition belongs at the call.
            if listed and raw.parts[0].text not in "@*":
                return [*listed[:-1], replace(listed[-1], expansion_position=position)]
            return list(listed)
        groups: list[list[Piece]] = [[]]
        for part in raw.parts:
            piece = self._piece(script, part)
            if part.kind != "variable" or part.quoting != "bare" or re.fullmatch(r"\S+", piece.value):
                groups[-1].append(piece)
                continue
            for chunk in re.finditer(r"(\s+)|\S+", piece.value):
                if chunk[1]:
                    groups.append([])
                else:
                    groups[-1].append(Piece(chunk[0], piece.definition or script, *chunk.span(), "split"))
        groups = [group for group in groups if group]
        if len(groups) == 1 and groups[0][0].quoting != "split":
            return [Word(Derived(groups[0]), position)]
        return [
            Word(Derived(group), _position_of(group), position if group is groups[-1] else None)
            for group in groups
        ]

    def _listed(self, part: Part) -> Sequence[Word] | None:
        if part.kind != "variable":
            return None
        if part.text == "@" or (part.text == "*" and part.quoting == "bare"):
            return self.positional
        array = re.match(r"(\w+)\[([@*])\](?:$|:?[-+])", part.text)
        if array and (array[2] == "@" or part.quoting == "bare") and array[1] in self.variables:
            return self.variables[array[1]].items
        return None

    def _piece(self, script: Text, part: Part) -> Piece:
        if part.kind in ("text", "escape"):
            return Piece(part.text, script, part.start, part.end, part.quoting, part.kind == "text")
        text = self._looked_up(script, part) if part.kind == "variable" else Fixed(COMPUTED)
        return Piece(text.value, script, part.start, part.end, part.quoting, False, text)

    def _looked_up(self, script: Text, part: Part) -> Text:
        reference = _REFERENCE.fullmatch(part.text)
        if not reference:
            return Fixed(COMPUTED)
        name, _, colon, operator, fallback = reference.groups()
        text = self._text_of(name)
        if text is None and self.has_hidden_variables and not operator:
            return Fixed(COMPUTED)
        if text is not None and not is_known(text.value):
            return Fixed(COMPUTED) if operator == "+" else text
        is_set = text is not None and bool(text.value or not colon)
        if operator in ("-", "=", "+") and is_set == (operator == "+"):
            if text is None and self.has_hidden_variables:
                return Fixed(COMPUTED)
            return self._fallback(script, part.end - 1 - len(fallback), part.end - 1)
        if operator == "+":
            return Fixed("")
        return text or Fixed(UNDEFINED)

    def _fallback(self, script: Text, start: int, end: int) -> Text:
        if re.fullmatch(r"\"[^\"]*\"|'[^'$]*'", script.value[start:end]):
            start, end = start + 1, end - 1
        if re.search("[\"']", script.value[start:end]):
            return Fixed(COMPUTED)
        parts = read_parts(script.value, start, end, "heredoc")
        return self.joined(script, [replace(part, quoting="split") for part in parts])

    def _text_of(self, name: str) -> Text | None:
        if name in ("@", "*"):
            return spaced([word.text for word in self.positional])
        if name.isdigit():
            return self.positional[int(name) - 1].text if 0 < int(name) <= len(self.positional) else None
        return self.variables[name].text if name in self.variables else None


def spaced(texts: Sequence[Text], gap: str = " ") -> Text:
    pieces = []
    for text in texts:
        pieces += [Piece(text.value, text, 0, len(text.value), "verbatim")]
        pieces += [Piece(gap, Fixed(gap), 0, len(gap), "verbatim")]
    return Derived(pieces[:-1])


def assignment_in(text: Text) -> tuple[str, bool, Text] | None:
    """The name in `NAME=value` or `NAME+=value`, whether it appends, and the value."""
    found = re.match(r"([A-Za-z_]\w*)(\+?)=", text.value, re.ASCII)
    return (found[1], bool(found[2]), excerpt(text, found.end())) if found else None


def _position_of(group: Sequence[Piece]) -> SpanPosition:
    first = group[0]
    if len(group) > 1:
        return SpanPosition(Fixed(""), 0, 0)
    return SpanPosition(first.source, first.start, first.end, first.quoting)


def merged(scopes: Sequence[Scope]) -> list[Scope]:
    """The distinct scopes in which paths through a script meet again."""
    distinct: list[Scope] = []
    for scope in scopes:
        if scope not in distinct:
            distinct.append(scope)
    if len(distinct) <= MAX_PATHS:
        return distinct
    variables = dict(distinct[0].variables)
    for name in {name for scope in distinct for name in scope.variables}:
        first = distinct[0].variables.get(name)
        others = (scope.variables.get(name) for scope in distinct)
        if any(other is not first and other != first for other in others):
            variables[name] = computed("one of many branches")
    return [replace(distinct[0], variables=variables)]
