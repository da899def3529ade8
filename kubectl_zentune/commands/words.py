"""A command's words, and how one is added or removed where it is written."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.commands.source_text import Quoting, Splice, Text, quote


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
