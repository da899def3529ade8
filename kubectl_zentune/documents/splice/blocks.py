"""Writes a script as a block scalar, in the form that the file gives it elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from kubectl_zentune.documents.nodes import Node, content_end, walk
from kubectl_zentune.documents.splice.scalars import content_indent, rewordings
from kubectl_zentune.documents.splice.style import UNPRINTABLE, Block
from kubectl_zentune.model.lines import LINE_BREAK, line_end

_ALIKE = 0.5  # the share of their words that two versions of one script have in common, at least


class Blocks:
    """The block scalars of a file, as models. What is made from them is still to be checked."""

    def __init__(self, text: str, roots: Sequence[Node]) -> None:
        self._text = text
        self._models = [node for root in roots for node in walk(root) if node.style in ("|", ">")]

    def marked(self, value: Any) -> Any:
        """`value` with a `Block` for each string that has several lines or is a block in the file."""
        if isinstance(value, dict):
            return {key: self.marked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.marked(item) for item in value]
        if not isinstance(value, str) or UNPRINTABLE.search(value):
            return value
        model = max(self._models, key=lambda node: _likeness(node.text, value), default=None)
        if model and _likeness(model.text, value) >= _ALIKE:
            return self._like(model, value)
        if "\n" not in value.strip():
            return value
        return Block(value, "|" if value.endswith("\n") else "|-", value.removesuffix("\n").split("\n"))

    def _like(self, model: Node, value: str) -> Block:
        """The model's own lines, reworded, so that a folded script breaks where it did."""
        text, indent = self._text, content_indent(self._text, model)
        edited = next(rewordings(text, model, value, "\n"))
        header_end = line_end(text, model.body)
        body = edited[header_end : len(edited) - len(text) + content_end(text, model)]
        lines = [line.removeprefix(indent) for line in LINE_BREAK.split(body)[1:]]
        return Block(value, model.style + "-" * (not value.endswith("\n")), lines)


def _likeness(script: str, other: str) -> float:
    if script == other:
        return 1.0
    words = other.split()
    return SequenceMatcher(None, script.split(), words).quick_ratio() if words[1:] else 0.0
