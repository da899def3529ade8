"""Tables with a metric a column: a header line, then rows of numbers."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kubectl_zentune.logs.numbers import NUMBER, Convert, converter
from kubectl_zentune.logs.template import Template

_MAX_LINE_BYTES = 1024
_LINES_TO_FIRST_ROW = 3  # rules may come between

_RULED_CELL = re.compile(r"[^|│┃\s](?:[^|│┃]*[^|│┃\s])?")
_COMMA_CELL = re.compile(r"[^,\s](?:[^,]*[^,\s])?")
_WIDE_CELL = re.compile(r"\S+(?: \S+)*")
_WORD_CELL = re.compile(r"\S+")
_NOT_CELLS = re.compile(r"^\[\w+\]:|: +0+%\|.*")  # a rank's prefix; a progress bar after the last cell
_LABEL = re.compile(r"[^\W\d][^:=]{0,40}")
_VALUE = re.compile(rf"{NUMBER}(?:[A-Za-z%]{{1,3}}|/0+)?", re.ASCII)


class Cell(NamedTuple):
    place: slice
    convert: Convert | None  # None for text


def _splits(template: Template) -> list[list[re.Match[str]]]:
    """The ways to cut a line into cells."""
    text = _NOT_CELLS.sub(lambda match: " " * len(match[0]), template.text)
    rule = re.search("[|│┃]", text)
    if rule:
        boxed = text.rstrip()[-1] in "|│┃"
        return [list(_RULED_CELL.finditer(text, rule.start() if boxed else 0))]
    if "," in text and " " not in text.strip().replace(", ", ","):
        return [list(_COMMA_CELL.finditer(text))]
    return [list(_WIDE_CELL.finditer(text)), list(_WORD_CELL.finditer(text))]


def header_cells(template: Template) -> list[list[slice]]:
    """Each way to read a line as a header."""
    if len(template.text) > _MAX_LINE_BYTES or "=" in template.text:
        return []
    return [
        [template.place(*cell.span()) for cell in cells]
        for cells in _splits(template)
        if len(cells) > 1 and all(_LABEL.fullmatch(cell[0]) for cell in cells)
    ]


@lru_cache(maxsize=1024)
def _row_cells(line_template: bytes) -> tuple[Cell, ...]:
    template = Template(line_template)
    cells = []
    for cell in _splits(template)[-1]:
        value = _VALUE.fullmatch(template.text, *cell.span())
        span = value.span("number") if value else cell.span()
        cells.append(Cell(template.place(*span), converter(value) if value else None))
    words = [index for index, cell in enumerate(cells) if not cell.convert]
    ruled = any(sign in template.text for sign in "|│┃")
    is_row = len(words) < len(cells) and (words in ([], [0]) or (ruled and 2 * len(words) <= len(cells)))
    return tuple(cells) if is_row else ()


class Tables:
    """Remembers headers by their width. One counts only once a row has followed it."""

    def __init__(self, wanted: Callable[[str], bool]) -> None:
        self.is_open = False
        self._wanted = wanted
        self._known: dict[int, list[str]] = {}
        self._titled: dict[int, bool] = {}  # whether its rows begin with text
        self._candidates: dict[int, list[str]] = {}
        self._lines_left = 0

    def header(self, line: bytes, ways: Sequence[list[slice]]) -> None:
        labels = [[line[place].decode(errors="replace") for place in way] for way in ways]
        self._candidates = {len(way): way for way in labels if any(map(self._wanted, way))}
        self._lines_left = _LINES_TO_FIRST_ROW
        self.is_open = bool(self._known or self._candidates)

    def row(self, line: bytes, template: bytes) -> list[tuple[str, float]]:
        """Each column's label and value."""
        cells = _row_cells(template) if len(template) <= _MAX_LINE_BYTES else ()
        if len(cells) in self._candidates:
            self._known[len(cells)] = self._candidates[len(cells)]
            self._titled[len(cells)] = not cells[0].convert
        elif cells and self._titled.get(len(cells)) == bool(cells[0].convert):
            cells = ()  # a row of another table that is as wide
        if line:
            self._lines_left -= 1
        if cells or self._lines_left <= 0:
            self._candidates = {}
            self.is_open = bool(self._known)
        columns = zip(self._known.get(len(cells), ()), cells, strict=False)
        return [(label, convert(line[place])) for label, (place, convert) in columns if convert]
