"""Text and words that remember where they were written, so that an edit finds its way through all quoting."""

from __future__ import annotations

import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from kubectl_zentune.model.lines import hunks

# Each stands for text of any length that is known only at run time.
COMPUTED = "\ue000"  # a command's output, or a value from a Secret, a ConfigMap or the operator
UNDEFINED = "\ue001"  # a variable that the manifest never sets: the image's, a placeholder, or empty

Quoting = Literal["bare", "single", "double", "heredoc", "split", "kubernetes", "verbatim"]


class Uneditable(Exception):
    """The place cannot hold the new text. The message completes "... because"."""


def is_known(text: str) -> bool:
    return COMPUTED not in text and UNDEFINED not in text


def known(text: str) -> str | None:
    return text if is_known(text) else None


def shown(text: str) -> str:
    return text.replace(COMPUTED, "$(...)").replace(UNDEFINED, "${...}")


def quote(text: str, quoting: Quoting) -> str:
    match quoting:
        case "bare":
            return shlex.quote(text)
        case "single":
            return text.replace("'", "'\\''")
        case "double":
            return re.sub(r'([\\"$`])', r"\\\1", text)
        case "heredoc":
            return re.sub(r"([\\$`])", r"\\\1", text)
        case "kubernetes":
            return text.replace("$", "$$") if re.search(r"\$[$(]", text) else text
        case "split" if not text or re.search(r"[\s*?]", text):
            raise Uneditable("the shell would split the value where an unquoted variable holds it")
    return text


@dataclass(frozen=True)
class Splice:
    """Replaces a slice of the string or list that `path` leads to in a container."""

    path: tuple[str | int, ...]
    start: int
    end: int
    new: str | tuple[str, ...]


class Text(ABC):
    value: str

    @abstractmethod
    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        """The splices after which `value[start:end]` reads `new`."""

    def definitions_at(self, index: int) -> Iterator[Text]:
        """The texts of the variables through which this character came here, the nearest first."""
        return iter(())


class Stored(Text):
    """A string of the manifest."""

    def __init__(self, value: str, path: tuple[str | int, ...]) -> None:
        self.value = value
        self.path = path

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        return [Splice(self.path, start, end, new)]


class Fixed(Text):
    """Text that is written nowhere in the job's manifest."""

    def __init__(self, value: str, reason: str = "its text is put together at run time") -> None:
        self.value = value
        self.reason = reason

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        raise Uneditable(self.reason)


@dataclass(frozen=True)
class Piece:
    """A stretch of derived text and the slice of `source` that gave it."""

    value: str
    source: Text
    start: int
    end: int
    quoting: Quoting
    literal: bool = True  # the source reads the same, character for character
    definition: Text | None = None  # for an expansion: the variable's own text

    def replace(self, start: int, end: int, new: str | None) -> list[Splice]:
        """Like `Text.replace`. None deletes, whereas an empty string may need quotes to stay a word."""
        size = len(self.value)
        if self.literal:
            first, last = self.start + start, self.start + end
        elif start in (0, size) and end in (0, size):
            first = self.start if start == 0 else self.end
            last = self.end if end == size else self.start
        elif self.definition is not None:
            return self.definition.replace(start, end, new or "")
        else:
            raise Uneditable("it is part of an escape sequence")
        try:
            return self.source.replace(first, last, "" if new is None else quote(new, self.quoting))
        except Uneditable:
            if self.definition is None or isinstance(self.definition, Fixed):
                raise
            return self.definition.replace(start, end, new or "")


class Derived(Text):
    """What is left of other text once quotes are removed and variables are expanded."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.value = "".join(piece.value for piece in pieces)

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        splices: list[Splice] = []
        offset = 0
        for piece in self.pieces:
            size = len(piece.value)
            first, last = max(start - offset, 0), min(end - offset, size)
            if start == end and first == last and (first < size or start == len(self.value) or piece.literal):
                return piece.replace(first, last, new)
            if first < last:
                splices += piece.replace(first, last, None if splices else new)
            offset += size
        if not splices:
            raise Uneditable("its text is put together at run time")
        return splices

    def definitions_at(self, index: int) -> Iterator[Text]:
        for piece in self.pieces:
            if index < len(piece.value):
                if piece.definition is not None:
                    yield piece.definition
                    yield from piece.definition.definitions_at(index)
                elif piece.literal:
                    yield from piece.source.definitions_at(piece.start + index)
                return
            index -= len(piece.value)


def splices_to(text: Text, new: str) -> list[Splice]:
    """After these `text` reads `new`. A word is replaced whole, so a variable that gave it is left alone."""
    old_words, new_words = (re.findall(r"[\w./+-]+|.", each, re.DOTALL) for each in (text.value, new))
    offsets = list(accumulate(map(len, old_words), initial=0))
    splices = []
    for start, end, new_start, new_end in hunks(old_words, new_words):
        splices += text.replace(offsets[start], offsets[end], "".join(new_words[new_start:new_end]))
    return splices


def excerpt(text: Text, start: int, end: int | None = None) -> Text:
    end = len(text.value) if end is None else end
    return Derived([Piece(text.value[start:end], text, start, end, "verbatim")])


@dataclass(frozen=True)
class ItemPosition:
    """An item of `command` or `args`."""

    field: str
    index: int

    def before(self, words: Sequence[str]) -> list[Splice]:
        return self._splice(self.index, self.index, words)

    def after(self, words: Sequence[str]) -> list[Splice]:
        return self._splice(self.index + 1, self.index + 1, words)

    def remove(self) -> list[Splice]:
        return self._splice(self.index, self.index + 1, ())

    def _splice(self, start: int, end: int, words: Sequence[str]) -> list[Splice]:
        return [Splice((self.field,), start, end, tuple(quote(word, "kubernetes") for word in words))]


@dataclass(frozen=True)
class SpanPosition:
    """A word of a script, or of a variable that the shell splits."""

    text: Text
    start: int
    end: int
    quoting: Quoting = "bare"

    def before(self, words: Sequence[str]) -> list[Splice]:
        return self.text.replace(self.start, self.start, self._written(words) + " ")

    def after(self, words: Sequence[str]) -> list[Splice]:
        return self.text.replace(self.end, self.end, " " + self._written(words))

    def remove(self) -> list[Splice]:
        script, start = self.text.value, self.start
        while script.endswith((" ", "\t", "\\\n"), 0, start):
            start -= 2 if script[start - 1] == "\n" else 1
        return self.text.replace(start, self.end, "")

    def _written(self, words: Sequence[str]) -> str:
        return " ".join(self._quoted(word) for word in words)

    def _quoted(self, word: str) -> str:
        # A quoted name would stop `NAME=value` from being an assignment.
        name = re.match(r"[\w.+-]+=", word, re.ASCII)
        if name and self.quoting == "bare":
            return name[0] + quote(word[name.end() :], "bare")
        return quote(word, self.quoting)


WordPosition = ItemPosition | SpanPosition  # where a word stands among its neighbours


@dataclass(frozen=True)
class Word:
    """One argument, as the command receives it."""

    text: Text
    position: WordPosition
    # Set on the last word of a variable: where that variable is used.
    expansion_position: WordPosition | None = None

    @property
    def value(self) -> str:
        return self.text.value

    def followed_by(self, words: Sequence[str]) -> list[Splice]:
        return (self.expansion_position or self.position).after(words)

    def rewritten(self, start: int, new: str) -> list[Splice]:
        return self.text.replace(start, len(self.value), new)
