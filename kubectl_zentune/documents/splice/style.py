"""Write new values the way the rest of a file is written."""

from __future__ import annotations

import json
import re
from collections import Counter
from typing import Any, Self

import yaml

from kubectl_zentune.documents.nodes import Node, walk
from kubectl_zentune.documents.values import entries, plain_value
from kubectl_zentune.model.lines import LINE_BREAK, column, margin

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")

_PLAIN = re.compile(r"(?:[\w/.$(+=~^]|-\S)(?:[^\s:]|:(?=\S)| (?=[^#]))*")
_SPECIAL_IN_FLOW = re.compile(r"[][{},:?]")
_YAML_1_1 = yaml.resolver.Resolver()


def escaped(text: str) -> str:
    """For the inside of double quotes, in YAML and in JSON."""
    return UNPRINTABLE.sub(
        lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False)[1:-1]
    )


def reads_as_text(word: str) -> bool:
    """Whether `word` is text without quotes, to kubectl and to the YAML 1.1 tools that share the file."""
    tag = _YAML_1_1.resolve(yaml.ScalarNode, word, (True, False))  # type: ignore[no-untyped-call]
    return plain_value(word) == word and str(tag).endswith(":str")


def _like(model: Node | None, key: str | None = None) -> Node | None:
    """The part of `model` whose style a map's `key`, or a list's item, should take."""
    if model is None or not model.resolved.children:
        return None
    if model.resolved.kind == "list":
        return model.resolved.children[-1]
    return entry[1] if (entry := entries(model).get(key or "")) else None


class Block(str):
    """A string that is written as a block scalar, wherever one may stand."""

    header: str
    lines: list[str]  # from column 0

    def __new__(cls, value: str, header: str, lines: list[str]) -> Self:
        block = super().__new__(cls, value)
        block.header, block.lines = header, lines
        return block


def _indented(lines: list[str], width: int) -> list[str]:
    return [" " * width + line if line else "" for line in lines]


class Style:
    """`model`, in the methods, is a neighbour of the new value."""

    def __init__(self, text: str, root: Node) -> None:
        self._is_json = root.is_json
        self.newline = found[0] if (found := LINE_BREAK.search(text, root.start)) else "\n"
        nodes = list(walk(root))
        quotes = Counter(node.style for node in nodes if node.style in ("'", '"'))
        self._quote = "'" if quotes["'"] > quotes['"'] else '"'
        steps: dict[str, Counter[int]] = {"map": Counter(), "list": Counter()}
        for key, value in (pair for node in nodes if node.kind == "map" for pair in node.pairs):
            if value.children and not value.style:
                steps[value.kind][column(text, value.body) - column(text, key.start)] += 1
        self.steps = {kind: max(counts, key=counts.__getitem__, default=2) for kind, counts in steps.items()}
        first = root.children[0].start if root.children else root.start
        self._json_step = margin(text, first)[len(margin(text, root.start)) :]

    def scalar(self, value: Any, model: Node | None = None, *, in_flow: bool = False) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        quote = model.style if model and model.style in ("'", '"') else ""
        if self._is_json or "\n" in value or UNPRINTABLE.search(value):
            quote = '"'
        is_safe = _PLAIN.fullmatch(value) and not (in_flow and _SPECIAL_IN_FLOW.search(value))
        if not quote and is_safe and reads_as_text(value):
            return value
        if (quote or self._quote) == "'":
            return "'" + value.replace("'", "''") + "'"
        return f'"{escaped(value)}"'

    def inline(self, value: Any, model: Node | None = None, indent: str | None = None) -> str:
        """In flow style. JSON is spread over lines if there is an `indent` to start from."""
        if (
            self._is_json
            and indent is not None
            and not (model and model.kind != "scalar" and _is_short(model))
        ):
            return json.dumps(value, indent=self._json_step).replace("\n", self.newline + indent)
        if isinstance(value, dict):
            pairs = (
                f"{self.key(key)}: {self.inline(item, _like(model, key))}" for key, item in value.items()
            )
            return "{" + ", ".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(self.inline(item, _like(model)) for item in value) + "]"
        return self.scalar(value, model, in_flow=True)

    def key(self, name: str) -> str:
        return self.scalar(name, in_flow=True)

    def block(self, value: Any, model: Node | None = None) -> list[str]:
        """The lines of a value in block style, from column 0."""
        if isinstance(value, Block):
            return [value.header, *value.lines]
        if not is_collection(value):
            return [self.scalar(value, model)]
        if model and model.style in ("[", "{") and model.children:
            return [self.inline(value, model)]
        if isinstance(value, list):
            return [line for item in value for line in self.item(item, _like(model))]
        return [line for key, item in value.items() for line in self.entry(key, item, _like(model, key))]

    def item(self, value: Any, model: Node | None = None, dash: str = "- ") -> list[str]:
        first, *rest = self.block(value, model)
        return [dash + first, *_indented(rest, len(dash))]

    def entry(self, key: str, value: Any, model: Node | None = None) -> list[str]:
        if not is_collection(value):
            first, *rest = self.block(value, model)
            return [f"{self.key(key)}: {first}", *_indented(rest, self.steps["map"])]
        return [f"{self.key(key)}:", *self.nested(value)]

    def nested(self, value: Any) -> list[str]:
        """A collection's lines, indented for a place under a key at column 0."""
        step = self.steps["list" if isinstance(value, list) else "map"]
        return _indented(self.block(value), step)

    def below(self, lines: list[str], at_column: int) -> str:
        """`lines`, to be put at the end of a line."""
        return "".join(self.newline + line for line in _indented(lines, at_column))


def _is_short(node: Node) -> bool:
    return bool(node.children) and node.children[0].start - node.body <= 2


def is_collection(value: Any) -> bool:
    """Empty ones do not count, since they are written like scalars."""
    return isinstance(value, dict | list) and bool(value)
