"""Write new values the way the rest of a file is written.

This file chooses the quotes, the brackets and the indentation. The text comes from ruamel.yaml's dumper, or
from `json` in a JSON file.
"""

import json
import re
from collections import Counter
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import (
    DoubleQuotedScalarString,
    FoldedScalarString,
    LiteralScalarString,
    SingleQuotedScalarString,
)

from kubectl_zentune.documents.nodes import Node, walk
from kubectl_zentune.documents.values import entries
from kubectl_zentune.documents.write import UNPRINTABLE, dump, reads_as_text
from kubectl_zentune.model.lines import LINE_BREAK, column, margin

Block = LiteralScalarString | FoldedScalarString

_PLAIN = re.compile(r"(?:[\w/.$(+=~^]|-\S)(?:[^\s:]|:(?=\S)| (?=[^#]))*")
_SPECIAL_IN_FLOW = re.compile(r"[][{},:?]")
_QUOTED = {"'": SingleQuotedScalarString, '"': DoubleQuotedScalarString}


def as_json(value: Any) -> str:
    """On one line. A string is also fit for YAML's double quotes."""
    text = json.dumps(value, ensure_ascii=False)
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def is_collection(value: Any) -> bool:
    """Empty ones do not count, since they are written like scalars."""
    return isinstance(value, dict | list) and bool(value)


class Style:
    """`model`, in the methods, is a neighbour of the new value. Lines start from column 0."""

    def __init__(self, text: str, root: Node) -> None:
        self._is_json = root.is_json
        line_break = LINE_BREAK.search(text, root.start)
        self.newline = line_break[0] if line_break else "\n"
        nodes = list(walk(root))
        styles = Counter(node.style for node in nodes)
        self._quote = "'" if styles["'"] > styles['"'] else '"'
        self._map_indent = _usual_indent(text, nodes, "map")
        self._dash_indent = _usual_indent(text, nodes, "list")
        first = root.children[0] if root.children else root
        self._json_indent = margin(text, first.start)[len(margin(text, root.start)) :]

    def inline(self, value: Any, model: Node | None = None, indent: str | None = None) -> str:
        """In flow style. JSON is spread over lines if there is an `indent` to start from."""
        if not self._is_json:
            return self._lines(self._in_flow(value, model))[0]
        if indent is None or (model and _starts_on_one_line(model)):
            return as_json(value)
        return json.dumps(value, indent=self._json_indent).replace("\n", self.newline + indent)

    def block(self, value: Any, model: Node | None = None) -> list[str]:
        return self._lines(self._in_block(value, model))

    def item(self, value: Any, model: Node | None = None, dash: str = "- ") -> list[str]:
        first, *rest = self.block(value, model)
        return [dash + first, *_indented(rest, len(dash))]

    def under_key(self, value: Any) -> list[str]:
        """What follows a key's colon on its line, and then the lines below it."""
        first, *rest = self.block({"key": value})
        return [first.removeprefix("key:").lstrip(), *rest]

    def below(self, lines: list[str], at_column: int) -> str:
        """`lines`, to be put at the end of a line."""
        return "".join(self.newline + line for line in _indented(lines, at_column))

    def _lines(self, styled: Any) -> list[str]:
        # Dumped as a list's item, since a scalar that is a whole document is written by other rules.
        text = dump([styled], map_indent=self._map_indent, dash_indent=self._dash_indent)
        width = self._dash_indent + len("- ")
        return [line[width:] for line in text.removesuffix("\n").split("\n")]

    def _in_block(self, value: Any, model: Node | None) -> Any:
        if isinstance(value, Block):
            return value
        if not is_collection(value):
            return self._scalar(value, model, in_flow=False)
        if model and model.style in ("[", "{") and model.children:
            return self._in_flow(value, model)
        if isinstance(value, list):
            return [self._in_block(item, _part_of(model)) for item in value]
        styled = {}
        for key, item in value.items():
            item_model = None if is_collection(item) else _part_of(model, key)
            styled[self._scalar(key, None, in_flow=True)] = self._in_block(item, item_model)
        return styled

    def _in_flow(self, value: Any, model: Node | None) -> Any:
        styled: CommentedMap | CommentedSeq
        if isinstance(value, dict):
            styled = CommentedMap()
            for key, item in value.items():
                styled[self._scalar(key, None, in_flow=True)] = self._in_flow(item, _part_of(model, key))
        elif isinstance(value, list):
            styled = CommentedSeq([self._in_flow(item, _part_of(model)) for item in value])
        else:
            return self._scalar(value, model, in_flow=True)
        styled.fa.set_flow_style()
        return styled

    def _scalar(self, value: Any, model: Node | None, *, in_flow: bool) -> Any:
        if not isinstance(value, str):
            return value
        if "\n" in value or UNPRINTABLE.search(value):
            return DoubleQuotedScalarString(value)
        if model and model.style in _QUOTED:
            return _QUOTED[model.style](value)
        is_special = in_flow and _SPECIAL_IN_FLOW.search(value)
        if _PLAIN.fullmatch(value) and not is_special and reads_as_text(value):
            return str(value)
        return _QUOTED[self._quote](value)


def _usual_indent(text: str, nodes: list[Node], kind: str) -> int:
    """How far a block map, or a block list's dash, mostly stands to the right of its key."""
    counts: Counter[int] = Counter()
    for node in nodes:
        if node.kind != "map":
            continue
        for key, value in node.pairs:
            if value.kind == kind and not value.style:
                counts[column(text, value.body) - column(text, key.start)] += 1
    return max(counts, key=counts.__getitem__, default=2)


def _part_of(model: Node | None, key: str = "") -> Node | None:
    """The part of `model` whose style a map's `key`, or a list's item, should take."""
    if model is None or not model.resolved.children:
        return None
    if model.resolved.kind == "list":
        return model.resolved.children[-1]
    entry = entries(model).get(key)
    return entry[1] if entry else None


def _indented(lines: list[str], width: int) -> list[str]:
    return [" " * width + line if line else "" for line in lines]


def _starts_on_one_line(node: Node) -> bool:
    return bool(node.children) and node.children[0].start - node.body <= 2
