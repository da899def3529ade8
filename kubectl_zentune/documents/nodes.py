"""YAML or JSON text as a tree of nodes that know their place in the text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from ruamel.yaml import events
from ruamel.yaml.error import MarkedYAMLError

from kubectl_zentune.documents import syntax
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.lines import end_of, line_at, line_end, line_start

MAX_DEPTH = 100  # a job with a pod template is about 15 levels deep
MAX_NODES = 50_000  # keys and values; a job has a few hundred, and reading this many takes seconds

_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_SPACE = re.compile(r"\s*")
_JSON_GAP = re.compile(r"[ \t\r\n,:]*")
_PROPERTIES = re.compile(r"(?:[&!][^\s,\[\]{}]*(?:\s+#.*)*\s*)*")
_FENCE = re.compile(r"^```", re.MULTILINE)
_ODD_SPACE = re.compile("(?m)(?:^ *|[:-])[\xa0\u2007\u202f\u3000]")
_RENDER = "Render it first, for example with `helm template`."
_ACTION = re.compile(r"^ *\{\{.*\}\} *$", re.MULTILINE)
_TEMPLATE = re.compile(r"\{\{.*\}\}")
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
    in_flow: bool = False  # within brackets
    document_end: int = 0  # of a root: where the text of the next document begins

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


def walk(*roots: Node) -> Iterator[Node]:
    """These nodes and all that they hold, in the order of the text."""
    waiting = list(reversed(roots))
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def content_end(text: str, node: Node) -> int:
    """A block scalar's node also covers the blank lines after it."""
    while node.children and not node.style:
        node = node.children[-1]
    if node.style not in ("|", ">"):
        return node.end
    source = text[node.start : node.end]
    if node.text.endswith("\n\n"):  # it keeps its blank lines
        kept = source.rstrip(" ").removesuffix("\n").removesuffix("\r")
    else:
        kept = source.rstrip()
    return line_end(text, node.start + len(kept))


def parse(text: str, max_nodes: int = MAX_NODES) -> list[Node]:
    """The root of each document. Raises NodeError."""
    start = 1 if text.startswith("\ufeff") else 0
    if not text[start:].lstrip().startswith(("{", "[")):
        return _parse_yaml(text, start, _Tree(max_nodes))
    try:
        return _parse_json(text, start, _Tree(max_nodes))
    except json.JSONDecodeError as error:
        hint = "Check the commas, quotes and brackets there."
        json_error = NodeError("this is not valid JSON", error.pos, hint)
    try:
        return _parse_yaml(text, start, _Tree(max_nodes))
    except NodeError as yaml_error:
        # The parser that came further is the one that the file was written for.
        raise max(json_error, yaml_error, key=lambda error: error.index) from None


class _Tree:
    """Puts nodes together in the order of the text, within the limits."""

    def __init__(self, max_nodes: int) -> None:
        self.roots: list[Node] = []
        self.open: list[Node] = []  # the collections that have begun and not ended
        self._count = 0
        self._max_nodes = max_nodes

    def add(self, node: Node) -> None:
        self._count += 1
        if self._count > self._max_nodes:
            problem = f"the file has more than the limit of {self._max_nodes:,} keys and values"
            raise NodeError(problem, node.start, "Leave out what is not needed.")
        if self.open:
            self.open[-1].children.append(node)
            node.in_flow = bool(self.open[-1].style)
        else:
            self.roots.append(node)
        if node.kind in ("list", "map"):
            self.open.append(node)
            if len(self.open) > MAX_DEPTH:
                raise _too_deep(node.start)


def _too_deep(index: int) -> NodeError:
    return NodeError(f"the data is nested deeper than the limit of {MAX_DEPTH} levels", index)


def _events(text: str, start: int) -> Iterator[Any]:
    control = _CONTROL.search(text)
    if control:
        raise NodeError(f"YAML does not allow the character {control[0]!a}", control.start(), "Remove it.")
    try:
        yield from syntax.events(text[start:])
    except MarkedYAMLError as error:
        unclosed = "quoted scalar" in str(error.context) or "simple key" in str(error.context)
        mark = error.context_mark if unclosed else error.problem_mark
        index, hint = _likely_cause(text, start + (mark.index if mark else 0))
        if hint == _RENDER:
            raise NodeError("this is a template that has not been rendered", index, hint) from None
        raise NodeError(f"this is not valid YAML: {error.problem}", index, hint) from None


def _likely_cause(text: str, index: int) -> tuple[int, str]:
    """The place to show and the hint, for a parser that stopped at `index`."""
    if text.startswith("\t", index):
        return index, "Indent with spaces, not tabs."
    fence = _FENCE.search(text)
    if fence:
        return fence.start(), "Remove the Markdown fence (```)."
    space = _ODD_SPACE.search(text, max(0, index - _NEAR), index + _NEAR)
    if space:
        return space.start(), "That line has a non-breaking or wide space. Type a plain one."
    start, end = max(line_start(text, index), index - _NEAR), min(line_end(text, index), index + _NEAR)
    if _TEMPLATE.search(text, start, end):
        return index, _RENDER
    action = _ACTION.search(text, max(0, index - _NEAR), index)  # the parser may stop only a line later
    if action:
        return action.start(), _RENDER
    return index, "Check the indentation and the quotes there."


def _parse_yaml(text: str, offset: int, tree: _Tree) -> list[Node]:
    anchors: dict[str, Node] = {}
    for event in _events(text, offset):
        start, end = event.start_mark.index + offset, event.end_mark.index + offset
        if isinstance(event, events.NodeEvent):
            node = _node(event, text, start, end, anchors)
            if node.target and node.target in tree.open:
                raise NodeError(f"the anchor '{event.anchor}' contains itself", start)
            tree.add(node)
        elif isinstance(event, events.CollectionEndEvent):
            node = tree.open.pop()
            node.end = end if node.style else node.children[-1].end
        elif isinstance(event, events.DocumentEndEvent):
            tree.roots[-1].document_end = end
            anchors.clear()
    return tree.roots


def _node(event: Any, text: str, start: int, end: int, anchors: dict[str, Node]) -> Node:
    if isinstance(event, events.AliasEvent):
        name = str(event.anchor)
        if name not in anchors:
            hint = "Define the anchor above its first use, or quote the value if it is text."
            raise NodeError(f"the alias '*{name}' has no anchor", start, hint)
        return Node("alias", start, end, start, target=anchors[name])
    properties = _PROPERTIES.match(text, start, end) if event.anchor or event.tag else None
    node = Node("scalar", start, end, properties.end() if properties else start)
    node.tag, node.anchor = event.tag, event.anchor
    if isinstance(event, events.ScalarEvent):
        node.text, node.style = event.value, event.style or ""
    else:
        node.kind = "map" if isinstance(event, events.MappingStartEvent) else "list"
        node.style = text[end - 1] if event.flow_style else ""
    if node.anchor:
        anchors[node.anchor] = node
    return node


def _parse_json(text: str, start: int, tree: _Tree) -> list[Node]:
    """JSON is not left to the YAML parser, which refuses surrogate pairs and values in a row."""
    start = end_of(_SPACE, text, start)
    while start < len(text):
        try:
            _, end = _JSON.raw_decode(text, start)
        except RecursionError:
            raise _too_deep(start) from None
        _add_json(tree, text, start, end)
        tree.roots[-1].document_end = end
        start = end_of(_SPACE, text, end)
    return tree.roots


def _add_json(tree: _Tree, text: str, at: int, end: int) -> None:
    """Finds the place of each value in a text that is known to be valid."""
    while at < end:
        sign, after = text[at], at + 1
        if sign in "]}":
            tree.open.pop().end = after
        elif sign in "[{":
            tree.add(Node("list" if sign == "[" else "map", at, after, at, style=sign, is_json=True))
        else:
            value, after = _JSON.raw_decode(text, at)
            style, content = (sign, value) if sign == '"' else ("", text[at:after])
            tree.add(Node("scalar", at, after, at, style=style, text=content, is_json=True))
        at = end_of(_JSON_GAP, text, after)
