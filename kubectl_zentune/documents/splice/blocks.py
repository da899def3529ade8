"""Writes a script as a block scalar, in the form that the file gives it elsewhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml.scalarstring import FoldedScalarString, LiteralScalarString

from kubectl_zentune.documents.nodes import Node, content_end, walk
from kubectl_zentune.documents.splice.scalars import content_indent, rewordings
from kubectl_zentune.documents.write import fits_a_block
from kubectl_zentune.model.lines import LINE_BREAK, line_end

_FOLD = re.compile(r"(?<=\S) (?=\S)")  # a space that a line break can stand for
_ALIKE = 0.5  # the share of their words that two versions of one script have in common, at least


class Blocks:
    """The block scalars of a file, as models. What is made from them is still to be checked."""

    def __init__(self, text: str, roots: Sequence[Node]) -> None:
        self._text = text
        self._models = [node for node in walk(*roots) if node.style in ("|", ">")]

    def marked(self, value: Any) -> Any:
        """`value` with a block scalar for each string that has several lines or is a block in the file."""
        if isinstance(value, dict):
            return {key: self.marked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.marked(item) for item in value]
        if not isinstance(value, str) or not fits_a_block(value):
            return value
        model = max(self._models, key=lambda node: _likeness(node.text, value), default=None)
        if model and _likeness(model.text, value) >= _ALIKE:
            return self._folded_like(model, value) if model.style == ">" else LiteralScalarString(value)
        return LiteralScalarString(value) if "\n" in value.strip() else value

    def _folded_like(self, model: Node, value: str) -> FoldedScalarString:
        """A script that breaks its lines where the model does."""
        text, indent = self._text, content_indent(self._text, model)
        edited = next(rewordings(text, model, value, "\n"))
        growth = len(edited) - len(text)
        body = edited[line_end(text, model.body) : content_end(text, model) + growth]
        folds, at = [], 0
        for line in LINE_BREAK.split(body):
            words = line.removeprefix(indent)
            start = value.find(words, at)
            if words and start >= 0:
                at = start + len(words)
                if _FOLD.match(value, at):
                    folds.append(at)
        folded: FoldedScalarString = FoldedScalarString(value)
        folded.fold_pos = folds  # type: ignore[attr-defined]
        return folded


def _likeness(script: str, other: str) -> float:
    if script == other:
        return 1.0
    words = other.split()
    if len(words) < 2:
        return 0.0
    return SequenceMatcher(None, script.split(), words).quick_ratio()
