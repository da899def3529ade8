"""Add, remove and replace the members of a list or a map in its text. Each method returns the new text."""

import re
from typing import Any

from kubectl_zentune.documents.nodes import Node, content_end
from kubectl_zentune.documents.splice.style import Block, Style, is_collection
from kubectl_zentune.model.lines import LINE_BREAK, break_at, column, end_of, line_end, line_start, margin

_GAP = re.compile(r"(?:\s|#[^\r\n]*)*+")
_COMMA = re.compile(rf"{_GAP.pattern},")
_REST_OF_LINE = re.compile(r"[ \t]*(,?)[ \t]*(?:#[^\r\n]*)?(?=[\r\n])")
_DASH = re.compile(r"- +")


class Layout:
    """`index` counts a list's items, or a map's pairs."""

    def __init__(self, text: str, style: Style, node: Node) -> None:
        self._text, self._style, self._node = text, style, node
        self._members = node.pairs if node.kind == "map" else [(item, item) for item in node.children]

    def _put(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + LINE_BREAK.sub(break_at(self._text, end), new) + self._text[end:]

    def _start(self, index: int) -> int:
        """Of a member, with its dash."""
        if self._node.style or self._node.kind == "map":
            return self._members[index][0].start
        return end_of(_GAP, self._text, self._end(index - 1) if index else self._node.body)

    def _end(self, index: int) -> int:
        return content_end(self._text, self._members[index][1])

    def _starts_line(self, index: int) -> bool:
        start = self._start(index)
        return not self._text[line_start(self._text, start) : start].strip()

    def insert(self, index: int, value: Any, key: str | None = None) -> str:
        """Into a collection that has members. A map takes a `key`."""
        text, style = self._text, self._style
        neighbour = max(index - 1, 0)
        model = self._members[neighbour][1] if key is None else None
        if self._node.style:
            return self._insert_in_flow(index, value, key, model)
        at = self._start(neighbour)
        if key is None:
            dash = _DASH.match(text, at)
            lines = style.item(value, model, dash[0] if dash else "- ")
        else:
            lines = style.block({key: value})
        if index == 0:
            new = style.below(lines, column(text, at)).lstrip()
            return self._put(at, at, new + style.newline + " " * column(text, at))
        end = line_end(text, self._end(neighbour))
        return self._put(end, end, style.below(lines, column(text, at)))

    def _insert_in_flow(self, index: int, value: Any, key: str | None, model: Node | None) -> str:
        text, style = self._text, self._style
        neighbour = max(index - 1, 0)
        at, end = self._start(neighbour), self._end(neighbour)
        indent = margin(text, at) if self._starts_line(neighbour) else None
        new = style.inline(value, model, indent)
        if key is not None:
            new = f"{style.inline(key)}: {new}"
        separator = " " if indent is None else style.newline + indent
        if index == 0:
            return self._put(at, at, f"{new},{separator}")
        rest = _REST_OF_LINE.match(text, end)
        if indent is None or rest is None:
            return self._put(end, end, f",{separator}{new}")
        # A comment keeps its line, and a trailing comma stays one.
        if rest[1]:
            return self._put(end, rest.end(), f"{rest[0]}{separator}{new},")
        return self._put(end, rest.end(), f",{rest[0]}{separator}{new}")

    def remove(self, index: int) -> str:
        """From a collection that has other members."""
        text, start, end = self._text, self._start(index), self._end(index)
        is_last = index == len(self._members) - 1
        if not self._node.style:
            if not self._starts_line(index):  # it shares its line with the dash of an outer list
                return self._put(start, self._start(index + 1), "")
            return self._put(_break_before(text, start), line_end(text, end), "")
        rest = _REST_OF_LINE.match(text, end)
        if rest and self._starts_line(index) and (rest[1] or is_last):
            start, end = _break_before(text, start), rest.end()
            if rest[1]:
                return self._put(start, end, "")
        elif not is_last:
            following = text[end_of(_COMMA, text, end) :].lstrip(" ")
            return self._put(start, len(text) - len(following), "")
        after_comma = end_of(_COMMA, text, self._end(index - 1))
        between = text[after_comma:start]
        return self._put(after_comma - 1, end, between if "#" in between else "")

    def replace(self, index: int, value: Any) -> str:
        """Write a member's value anew. Its anchor stays."""
        text, style = self._text, self._style
        key, old = self._members[index]
        start, end = old.body, self._end(index)
        if self._node.style:
            indent = margin(text, key.start) if self._starts_line(index) else None
            return self._put(start, end, style.inline(value, indent=indent))
        at_column = column(text, self._start(index))
        sign_end = len(text[:start].rstrip())  # of the colon, the dash or the anchor
        gap = " "
        if "#" in text[line_start(text, sign_end) : sign_end] and line_end(text, sign_end) < start:
            sign_end, gap = start, "  "
        if not is_collection(value) and not isinstance(value, Block):
            return self._put(sign_end, end, gap + style.block(value, old)[0])
        if self._node.kind == "map":
            first, *lines = style.under_key(value)
        elif isinstance(value, Block):
            first, *lines = style.block(value)
            at_column += len("- ")
        elif old.anchor:  # beside the first key, it would become that key's anchor
            first, lines = "", style.block(value)
            at_column += len("- ")
        else:
            first, *lines = style.block(value)
            at_column = column(text, sign_end) + len(gap)
        head = gap + first if first else ""
        rest = line_end(text, end)
        return self._put(sign_end, rest, head + text[end:rest] + style.below(lines, at_column))


def _break_before(text: str, index: int) -> int:
    start = line_start(text, index)
    return max(0, start - (2 if text.endswith("\r\n", 0, start) else 1))
