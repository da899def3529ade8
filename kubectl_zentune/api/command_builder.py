"""`CommandBuilder`: edits the options of a command line, for hooks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from kubectl_zentune.commands.command_line import CommandLine, WrittenOption, words_of
from kubectl_zentune.model.errors import InputError

_PAIR = re.compile(r"""["']?[^\s="']+=""")


@dataclass(frozen=True)
class _Option:
    """An option as the caller wrote it. Its words are shell text, quotes included."""

    key: str
    values: Sequence[str]
    joined: bool  # `--k=v`

    @classmethod
    def parse(cls, text: str) -> _Option:
        words = words_of(text)
        if not words or (len(words) == 1 and not words[0].startswith("-") and "=" not in words[0]):
            raise InputError(f"Invalid option format: '{text}'.", "Write --k v, --k=v, --k or --k a=b.")
        key, equals, value = words[0].partition("=")
        return cls(key, [value or "''", *words[1:]] if equals else words[1:], bool(equals))

    @property
    def is_pairs(self) -> bool:
        return not self.joined and bool(self.values) and _key_of(self.values[0]) is not None

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.joined else ' '}{' '.join(self.values)}".rstrip()


class CommandBuilder:
    """A command or a whole script. Options go to its training program, and all other text stays as it is."""

    def __init__(self, command: str = "") -> None:
        if not isinstance(command, str):
            raise InputError(
                f"CommandBuilder takes a string, not {type(command).__name__}.",
                "Pass the script, as in job.get_command()[2], or shlex.join(words).",
            )
        self._line = CommandLine(command)

    def append(self, option: str) -> Self:
        """Adds an option. Values of `--k v` and `--k a=b` join those that `--k` already has."""
        new = _Option.parse(option)
        lists = [each for each in self._line.options(new.key) if each.values and not each.joined]
        if lists and new.values and not new.joined:
            self._line.insert_after(lists[0].values[-1], " ".join(new.values))
        else:
            self._line.append(str(new))
        return self

    def update(self, option: str) -> Self:
        """Gives each mention of an option this value, in the form that it has. A missing one is added."""
        new = _Option.parse(option)
        found = self._line.options(new.key)
        if not found:
            self._line.append(str(new))
        elif any(bool(each.values) != bool(new.values) for each in found):
            has = "no value" if new.values else "a value"
            raise InputError(
                f"Invalid option format: {new.key} has {has} in the command.",
                "Remove it, then append the new one.",
            )
        elif new.is_pairs and any(_holds_pairs(each) for each in found):
            for pair in new.values:
                self._update_pair(new.key, pair)
        elif new.values:
            self._line.replace([(each.values, " ".join(new.values)) for each in found])
        return self

    def remove(self, option: str) -> Self:
        """Removes `--k` with its values. `--k a` removes only the pair `a=...`."""
        key, *names = words_of(option) or [""]
        for_removal = []
        for each in self._line.options(key):
            chosen = [value for value in each.values if _key_of(value.text) in names]
            if not names or (chosen and len(chosen) == len(each.values)):
                chosen = [each.head] if each.joined else [each.head, *each.values]
            for_removal += chosen
        self._line.remove(for_removal)
        return self

    def get_command(self) -> str:
        return self._line.text

    def __str__(self) -> str:
        return self._line.text

    def _update_pair(self, key: str, pair: str) -> None:
        values = [value for each in self._line.options(key) if _holds_pairs(each) for value in each.values]
        if same := [value for value in values if _key_of(value.text) == _key_of(pair)]:
            self._line.replace([([value], pair) for value in same])
        else:
            self._line.insert_after(values[-1], pair)


def _key_of(text: str) -> str | None:
    found = _PAIR.match(text)
    return found[0].lstrip("\"'")[:-1] if found else None


def _holds_pairs(option: WrittenOption) -> bool:
    return not option.joined and bool(option.values) and _key_of(option.values[0].text) is not None
