"""Lines and columns of a place in a text."""

from __future__ import annotations

import re

LINE_BREAK = re.compile(r"\r\n?|\n")


def line_at(text: str, index: int) -> int:
    """The number, from 1, of the line that holds `index`."""
    return text.count("\n", 0, index) + 1


def line_start(text: str, index: int) -> int:
    return max(text.rfind("\n", 0, index), text.rfind("\r", 0, index)) + 1


def line_end(text: str, index: int) -> int:
    found = LINE_BREAK.search(text, index)
    return found.start() if found else len(text)


def column(text: str, index: int) -> int:
    return index - line_start(text, index)


def margin(text: str, index: int) -> str:
    """The indentation of the line that holds `index`."""
    line = text[line_start(text, index) : index]
    return line[: len(line) - len(line.lstrip())]
