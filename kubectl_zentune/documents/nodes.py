"""YAML or JSON text as a tree of nodes that know their place in the text.

The YAML parser is libyaml. kubectl's is a port of it, so the two accept the same files, tabs included.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.lines import line_at, line_end

MAX_DEPTH = 100  # a job with a pod template is about 15 levels deep

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_TOKEN = re.compile(
    r'[ \t\r\n]*+("(?:[^"\\]++|\\.)*+"|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?'
    r"|true|false|null|[][{}:,])"
)
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*(?:\s+#.*)*\s*)*")
_FENCE = re.compile(r"^```", re.MULTILINE)
_ODD_SPACE = re.compile("(?m)(?:^ *|[:-])[\xa0\u2007\u202f\u3000]")
_NEAR = 200  # characters; the parser often stumbles a line after the cause
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False)
class Node:
    kind: Literal["scalar", "list", "map", "alias"]
    start: int  # at its anchor or tag, if it has one
    end: int
    body: int  # after its anchor and tag
    style: str = ""  # a scalar's quote or block sign; a flow collection's bracket; else empty
    text: str = ""  # a scalar's content
    tag: str | None = None
    anchor: str | None = None
    children: list[Node] = field(default_factory=list)  # a map's keys and values alternate
    target: Node | None = None  # what an alias stands for
    is_json: bool = False

    @property
    def resolved(self) -> Node:
        return self.target or self

    @property
    def pairs(self) -> list[tuple[Node, Node]]:
        return list(zip(self.children[::2], self.children[1::2], strict=True))


class NodeError(Exception):
    """A fault at a place in the text."""

    def __init__(self, message: str, index: int, hint: str = "") -> None:
        super().__init__(message)
        self.index = index
        self.hint = hint

    def for_user(self, text: str, source: str) -> InputError:
        return InputError(f"{source}, line {line_at(text, self.index)}: {self}.", self.hint)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from walk(child)


def content_end(text: str, node: Node) -> int:
    """A block scalar's node also covers the blank lines after it."""
    while node.children and not node.style:
        node = node.children[-1]
    if node.style not in ("|", ">"):
        return node.end
    source = text[node.start : node.end]
    keeps_blank_lines = node.text.endswith("\n\n")
    kept = source.rstrip(" ").removesuffix("\n").removesuffix("\r") if keeps_blank_lines else source.rstrip()
    return line_end(text, node.start + len(kept))


def parse(text: str) -> list[Node]:
    """The root of each document. Raises NodeError."""
    start = 1 if text.startswith("\ufeff") else 0
    if not text[start:].lstrip().startswith(("{", "[")):
        return _parse_yaml(text, start)
    try:
        return _JsonParser(text, start).documents()
    except NodeError as json_error:
        try:
            return _parse_yaml(text, start)
        except NodeError as yaml_error:
            raise max(json_error, yaml_error, key=lambda error: error.index) from None


def _check_depth(depth: int, index: int) -> None:
    if depth > MAX_DEPTH:
        raise NodeError(f"the data is nested deeper than the limit of {MAX_DEPTH} levels", index)


def _events(text: str, start: int) -> Iterator[Any]:
    if control := _CONTROL.search(text):
        raise NodeError(f"YAML does not allow the character {control[0]!a}", control.start(), "Remove it.")
    try:
        yield from yaml.parse(text[start:], Loader=_LOADER)
    except yaml.MarkedYAMLError as error:
        unclosed = "quoted scalar" in str(error.context) or "simple key" in str(error.context)
        mark = error.context_mark if unclosed else error.problem_mark
        index = start + (mark.index if mark else 0)
        hint = "Check the indentation and the quotes there."
        if text[index : index + 1] == "\t":
            hint = "Indent with spaces, not tabs."
        elif fence := _FENCE.search(text):
            index, hint = fence.start(), "Remove the Markdown fence (```)."
        elif space := _ODD_SPACE.search(text, max(0, index - _NEAR), index + _NEAR):
            index, hint = space.start(), "That line has a non-breaking or wide space. Type a plain one."
        elif re.search(r"\{\{.*\}\}", text[text.rfind("\n", 0, index) + 1 :].partition("\n")[0]):
            hint = "This looks like a template. Render it first, for example with `helm template`."
        raise NodeError(f"this is not valid YAML: {error.problem}", index, hint) from None


def _parse_yaml(text: str, offset: int) -> list[Node]:
    roots: list[Node] = []
    open_nodes: list[Node] = []
    anchors: dict[str, Node] = {}
    for event in _events(text, offset):
        start, end = event.start_mark.index + offset, event.end_mark.index + offset
        if isinstance(event, yaml.DocumentStartEvent):
            anchors.clear()
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            node.end = end if node.style else node.children[-1].end
        elif isinstance(event, yaml.NodeEvent):
            node = _node(event, text, start, end, anchors)
            if node.target in open_nodes:
                raise NodeError(f"the anchor '{event.anchor}' contains itself", start)
            (open_nodes[-1].children if open_nodes else roots).append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(node)
                _check_depth(len(open_nodes), start)
    return roots


def _node(event: Any, text: str, start: int, end: int, anchors: dict[str, Node]) -> Node:
    if isinstance(event, yaml.AliasEvent):
        name = str(event.anchor)
        if name not in anchors:
            hint = "Define the anchor above its first use, or quote the value if it is text."
            raise NodeError(f"the alias '*{name}' has no anchor", start, hint)
        return Node("alias", start, end, start, target=anchors[name])
    properties = _PROPERTIES.match(text, start, end) if event.anchor or event.tag else None
    node = Node("scalar", start, end, properties.end() if properties else start)
    node.tag, node.anchor = event.tag, event.anchor
    if isinstance(event, yaml.ScalarEvent):
        node.text, node.style = event.value, event.style or ""
    else:
        node.kind = "map" if isinstance(event, yaml.MappingStartEvent) else "list"
        node.style = text[end - 1] if event.flow_style else ""
    if node.anchor:
        anchors[node.anchor] = node
    return node


class _JsonParser:
    """JSON is not left to the YAML parser, which refuses surrogate pairs and values in a row."""

    def __init__(self, text: str, start: int) -> None:
        self._text = text
        self._at = start

    def documents(self) -> list[Node]:
        roots, end = [], len(self._text.rstrip())
        while self._at < end:
            roots.append(self._value(1))
        return roots

    def _error(self) -> NodeError:
        index = len(self._text) - len(self._text[self._at :].lstrip())
        return NodeError("this is not valid JSON", index, "Check the commas, quotes and brackets there.")

    def _skip(self, sign: str) -> bool:
        token = _JSON_TOKEN.match(self._text, self._at)
        if token and token[1] == sign:
            self._at = token.end()
            return True
        return False

    def _value(self, depth: int) -> Node:
        token = _JSON_TOKEN.match(self._text, self._at)
        if not token or token[1] in "]}:,":
            raise self._error()
        word = token[1]
        node = Node("scalar", token.start(1), token.end(), token.start(1), text=word, is_json=True)
        if word[0] == '"':
            try:
                node.text, node.style = json.loads(word), '"'
            except ValueError:
                raise self._error() from None
        self._at = token.end()
        if word in "[{":
            _check_depth(depth, node.start)
            node.kind, node.style, node.text = "map" if word == "{" else "list", word, ""
            self._fill(node, depth)
        return node

    def _fill(self, node: Node, depth: int) -> None:
        while not self._skip("}" if node.kind == "map" else "]"):
            if node.children and not self._skip(","):
                raise self._error()
            node.children.append(self._value(depth + 1))
            if node.kind == "map":
                if node.children[-1].style != '"' or not self._skip(":"):
                    raise self._error()
                node.children.append(self._value(depth + 1))
        node.end = self._at
