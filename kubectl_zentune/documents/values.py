"""What nodes mean to kubectl, whose rules are neither YAML 1.1's nor 1.2's."""

import base64
import json
import math
import re
from typing import Any

from kubectl_zentune.documents.nodes import MAX_DEPTH, Node, NodeError

MAX_ALIAS_NODES = 100_000  # values that aliases may add to a file
MAX_ALIAS_CHARACTERS = 16 * 2**20

TAG_PREFIX = "tag:yaml.org,2002:"
_TYPE_TAGS = {TAG_PREFIX + name for name in ("int", "float", "bool", "null")}
_SPELLINGS: dict[bool | float | None, str] = {
    True: "y Y yes Yes YES true True TRUE on On ON",
    False: "n N no No NO false False FALSE off Off OFF",
    None: "~ null Null NULL",
    math.inf: ".inf .Inf .INF +.inf +.Inf +.INF",
    -math.inf: "-.inf -.Inf -.INF",
    math.nan: ".nan .NaN .NAN",
}
_WORDS = {word: value for value, words in _SPELLINGS.items() for word in words.split()}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


def plain_value(text: str) -> Any:
    """The value of a scalar that has no quotes."""
    if not text:
        return None
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    integer = _INTEGER.fullmatch(digits)
    if integer:
        number = int(digits, 8 if integer[1] else 0)
        if -(2**63) <= number < 2**64:
            return number
    if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)):
        return float(digits)
    return text


def scalar_value(node: Node) -> Any:
    if node.tag == f"{TAG_PREFIX}binary":
        try:
            return base64.b64decode(node.text).decode(errors="replace")
        except ValueError:
            raise NodeError("this !!binary value is not base64", node.start) from None
    is_bare = not node.style and not node.tag
    if not is_bare and node.tag not in _TYPE_TAGS:
        return node.text
    value = plain_value(node.text)
    if isinstance(value, float) and not math.isfinite(value):
        raise NodeError(f"Kubernetes has no number {node.text}", node.start, "Quote it if it is text.")
    return value


def is_merge_key(key: Node) -> bool:
    return key.kind == "scalar" and key.text == "<<" and not key.style


def key_name(key: Node) -> str:
    """Keys are always text in the end, so `on:` is the key `true`."""
    value = scalar_value(key.resolved) if key.resolved.kind == "scalar" else None
    if value is None:
        hint = "Quote it if it is text. A template must be rendered first."
        raise NodeError("a key must be a word or a number", key.start, hint)
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


def merge_sources(value: Node) -> list[Node]:
    """The maps that `<<: value` brings in; a later one overrides an earlier one."""
    sources = value.children[::-1] if value.kind == "list" else [value]
    if any(source.resolved.kind != "map" for source in sources):
        raise NodeError("'<<' takes a map or a list of maps", value.start)
    return sources


def data_of(roots: list[Node]) -> list[Any]:
    """The documents of one file, as plain data."""
    builder = _Builder()
    return [builder.build(root) for root in roots]


def is_same(a: Any, b: Any) -> bool:
    """To Python, 1 equals true, and NaN differs from itself."""
    return json.dumps(a, sort_keys=True, default=str) == json.dumps(b, sort_keys=True, default=str)


class _Builder:
    """Turns the nodes of one file into plain data, with a fresh copy for each alias."""

    def __init__(self) -> None:
        self._nodes_left = MAX_ALIAS_NODES
        self._characters_left = MAX_ALIAS_CHARACTERS

    def build(self, node: Node, depth: int = 0, alias: Node | None = None) -> Any:
        if node.target:
            node, alias = node.target, alias or node
        if alias:
            self._charge(node, depth, alias)
        if node.kind == "scalar":
            return scalar_value(node)
        if node.kind == "list":
            return [self.build(child, depth + 1, alias) for child in node.children]
        data: dict[str, Any] = {}
        # As in kubectl, what comes later wins, also a merge that follows a key.
        for key, value in node.pairs:
            if is_merge_key(key):
                for source in merge_sources(value):
                    data.update(self.build(source, depth + 1, alias))
            else:
                data[key_name(key)] = self.build(value, depth + 1, alias)
        return data

    def _charge(self, node: Node, depth: int, alias: Node) -> None:
        self._nodes_left -= 1
        self._characters_left -= len(node.text)
        if self._nodes_left < 0 or self._characters_left < 0:
            limit = f"{MAX_ALIAS_NODES:,} values or {MAX_ALIAS_CHARACTERS // 2**20} MiB"
            raise NodeError(f"aliases expand past the limit of {limit}", alias.start, "Use fewer aliases.")
        if depth > MAX_DEPTH:
            raise NodeError(f"aliases nest deeper than the limit of {MAX_DEPTH} levels", alias.start)


def entries(node: Node) -> dict[str, tuple[Node, Node]]:
    """The key and value nodes in effect in a map, merged ones included."""
    found: dict[str, tuple[Node, Node]] = {}
    for key, value in node.resolved.pairs:
        if is_merge_key(key):
            for source in merge_sources(value):
                found.update(entries(source))
        else:
            found[key_name(key)] = (key, value)
    return found
