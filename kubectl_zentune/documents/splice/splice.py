"""Make a file say what a changed manifest says, and change no other byte.

The text is parsed again after each edit, and the next edit mends the first difference that is left. An anchor
precedes its aliases, so an alias that is to change with its anchor needs no edit, and one that is not gets
its own copy of the value. Only the job's own document is parsed again, since no alias reaches out of it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from kubectl_zentune.documents.nodes import Node, NodeError, parse, walk
from kubectl_zentune.documents.read import flatten
from kubectl_zentune.documents.splice.collections import Layout
from kubectl_zentune.documents.splice.scalars import Blocks, rewordings
from kubectl_zentune.documents.splice.style import Style
from kubectl_zentune.documents.values import data_of, entries, is_merge_key, is_same, key_name, scalar_value
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest

Parser = Callable[[str], list[Node]]

MAX_EDITS = 2000
_MAX_ALIGNED = 250_000  # pairs of list items that are compared; past it, items are paired by position
_BY_HAND = "Make this change by hand, or leave -f out to print the tuned job."


def splice(text: str, old: Manifest, new: Manifest, source: str, parse: Parser = parse) -> str:
    """`text` with `new` in the place of `old`, which is one of its objects as `read_documents` gives them."""
    if text.startswith("\ufeff"):
        return "\ufeff" + splice(text[1:], old, new, source, parse)
    try:
        roots = parse(text)
        documents = data_of(roots)
    except NodeError as error:
        raise error.for_user(text, source) from None
    start = 0
    for root, document in zip(roots, documents, strict=True):
        job = next((each for each in flatten(document) if _same(each, old)), None)
        if job is not None:
            break
        start = root.document_end
    else:
        raise InputError(f"{source} does not hold the job that was tuned.", _BY_HAND)
    job.clear()
    job.update(new)
    end = root.document_end
    try:
        edited = _mended(text[start:end], document, Style(text, root), Blocks(text, roots), parse)
    except NodeError as error:
        error.index += start
        raise error.for_user(text, source) from None
    return text[:start] + edited + text[end:]


def _mended(text: str, wanted: Any, style: Style, blocks: Blocks, parse: Parser) -> str:
    """`text` is one document."""
    parsed = lru_cache(maxsize=2)(parse)  # an edit is parsed to check it, and again to go on from it
    unchanged_up_to = len(text)
    for _ in range(MAX_EDITS):
        try:
            roots = parsed(text)
            found = data_of(roots)
        except NodeError as error:
            is_anchor = "has no anchor" in str(error)
            cause = "its anchor is used elsewhere" if is_anchor else "of how it is written"
            message = f"this part cannot be edited, because {cause}"
            raise NodeError(message, unchanged_up_to, _BY_HAND) from None
        if len(found) != 1:
            break
        if _same(found[0], wanted):
            return text
        mender = _Mender(text, style, blocks, parsed)
        edited = mender.inside(roots[0], found[0], wanted)
        unchanged_up_to = min(unchanged_up_to, mender.place)
        if edited is None or edited == text:
            break
        text = edited
    raise NodeError("this part cannot be edited without changing its meaning", unchanged_up_to, _BY_HAND)


def _same(a: Any, b: Any) -> bool:
    return bool(a == b) and is_same(a, b)  # the first is far quicker


def _distance(old: Any, new: Any) -> float:
    """The cost of turning one item into another, where adding or removing one costs 1."""
    if _same(old, new):
        return 0
    if isinstance(old, dict) and isinstance(new, dict):
        return 0.5 if old.get("name") == new.get("name") else 2.5
    return 1 if _flag(old) == _flag(new) else 1.9


def _flag(item: Any) -> str:
    """The `--name` of `--name=value`; empty for what is no flag."""
    word = str(item)
    return word.partition("=")[0] if word.startswith("-") else ""


def _first_step(old: list[Any], new: list[Any]) -> str:
    """How the cheapest way from `old` to `new` begins: with a change, an insertion or a removal."""
    if not old or not new:
        return "remove" if old else "insert"
    if len(old) * len(new) > _MAX_ALIGNED:
        return "change"
    steps: dict[str, float] = {}
    row: list[float] = list(range(len(new), -1, -1))
    for done, item in enumerate(reversed(old), 1):
        below, row = row, [float(done)] * len(row)
        for at in reversed(range(len(new))):
            steps = {
                "change": below[at + 1] + _distance(item, new[at]),
                "insert": row[at + 1] + 1,
                "remove": below[at] + 1,
            }
            row[at] = min(steps.values())
    return min(steps, key=lambda step: round(steps[step], 3))


class _Mender:
    """Makes one edit. `place` is where, for an error."""

    def __init__(self, text: str, style: Style, blocks: Blocks, parsed: Parser) -> None:
        self.place = 0
        self._text, self._style, self._blocks, self._parsed = text, style, blocks, parsed

    def inside(self, node: Node, old: Any, new: Any) -> str | None:
        """None if the node has to be written anew."""
        self.place = node.start
        if node.kind == "scalar":
            return self._reworded(node, new) if isinstance(new, str) else None
        if node.kind == "alias" or type(old) is not type(new) or not old or not new:
            return None
        return self._in_list(node, old, new) if node.kind == "list" else self._in_map(node, old, new)

    def _reworded(self, node: Node, new: str) -> str | None:
        nodes = list(walk(*self._parsed(self._text)))
        for text in rewordings(self._text, node, new, self._style.newline):
            with suppress(NodeError):
                after = list(walk(*self._parsed(text)))
                if len(after) == len(nodes) and scalar_value(after[nodes.index(node)]) == new:
                    return text
        return None

    def _written(self, write: Callable[[Any], str], value: Any) -> str:
        """With its scripts as block scalars, unless those would read differently there."""
        quoted, in_blocks = write(value), write(self._blocks.marked(value))
        if in_blocks == quoted:
            return quoted
        with suppress(NodeError):
            if _same(data_of(self._parsed(in_blocks)), data_of(self._parsed(quoted))):
                return in_blocks
        return quoted

    def _changed(self, layout: Layout, index: int, node: Node, old: Any, new: Any) -> str:
        return self.inside(node, old, new) or self._written(lambda value: layout.replace(index, value), new)

    def _in_list(self, node: Node, old: list[Any], new: list[Any]) -> str:
        layout = Layout(self._text, self._style, node)
        at = 0
        while at < min(len(old), len(new)) and _same(old[at], new[at]):
            at += 1
        step = _first_step(old[at:], new[at:])
        if step == "change":
            return self._changed(layout, at, node.children[at], old[at], new[at])
        if step == "remove" and len(old) > 1:
            return layout.remove(at)
        return self._written(lambda value: layout.insert(at, value), new[at])

    def _in_map(self, node: Node, old: Manifest, new: Manifest) -> str | None:
        layout, in_effect = Layout(self._text, self._style, node), entries(node)
        written = {key_name(key): index for index, (key, _) in enumerate(node.pairs) if not is_merge_key(key)}
        own = {name: at for name, at in written.items() if node.children[2 * at] is in_effect[name][0]}
        changed = [name for name in new if name not in old or not _same(old[name], new[name])]
        changed_here = [name for name in changed if name in own]
        if changed_here:
            name = min(changed_here, key=own.__getitem__)
            return self._changed(layout, own[name], in_effect[name][1], old[name], new[name])
        dropped = [name for name in old if name not in new]
        if any(name in written for name in changed) or any(name not in own for name in dropped):
            return None  # a merge brings that key in, and nothing written here could undo it
        if changed:
            name = changed[0]
            return self._written(lambda value: layout.insert(len(node.pairs), value, name), new[name])
        return layout.remove(own[dropped[0]])
