"""Words a scalar as the file does: an old one keeps its breaks and escapes, and a new script takes them."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

from ruamel.yaml.scalarstring import FoldedScalarString, LiteralScalarString

from kubectl_zentune.documents.nodes import Node, content_end, walk
from kubectl_zentune.documents.splice.style import as_json
from kubectl_zentune.documents.write import UNPRINTABLE, fits_a_block, reads_as_text
from kubectl_zentune.model.lines import LINE_BREAK, end_of, hunks, line_end, margin

_TOKEN = re.compile(r"\w+|[ \t\n]+|.", re.DOTALL)
_SPACE = re.compile(r"[ \t\r\n]*")
_DISPUTED_IN_FLOW = re.compile(r"\?|:$")  # read here, but kubectl refuses the one and libyaml the other
_LAST_JOINT = re.compile(r"(?<!\\)(?:\\\\)*(\\(?:\r\n?|\n)[ \t]*)\Z")
_IN_DOUBLE_QUOTES = re.compile(
    r"(?P<joint>\\(?:\r\n?|\n)[ \t]*)|(?P<fold>[ \t]*+[\r\n][ \t\r\n]*)"
    r"|\\u[dD][89abAB]..\\u....|\\x..|\\u....|\\U.{8}|\\.|."
)
_FOLD = re.compile(r"(?<=\S) (?=\S)")  # a space that a line break can stand for
_ALIKE = 0.5  # the share of their words that two versions of one script have in common, at least


def _places(text: str, node: Node, tokens: list[str]) -> list[int]:
    """Where each token of the value starts in the text, and where the last one ends."""
    if node.style == '"':
        by_character = []
        for unit in _IN_DOUBLE_QUOTES.finditer(text, node.body + 1, node.end - 1):
            if unit["joint"]:
                continue
            breaks = len(LINE_BREAK.findall(unit["fold"] or ""))
            by_character += [unit.start()] * max(1, breaks - 1)  # the first break of several is dropped
        by_character += [node.end - 1] * (1 + max(0, len(node.text) - len(by_character)))
        return [by_character[offset] for offset in accumulate(map(len, tokens), initial=0)]
    at = node.body + len(node.style)
    if node.style in ("|", ">"):
        at = end_of(_SPACE, text, line_end(text, at))
    places = [at]
    for token in tokens:
        if token[0] in " \t\n":
            at = end_of(_SPACE, text, at)
        else:
            at += 2 if token == node.style == "'" else len(token)
        places.append(min(at, node.end))
    return places


def _written(value: str, start: int, end: int, style: str, newline: str, indent: str) -> str:
    """`value[start:end]` as it stands inside a scalar of this style."""
    part = value[start:end]
    if style == '"':
        return as_json(part)[1:-1]

    def breaks(run: re.Match[str]) -> str:
        before = value[value.rfind("\n", 0, start + run.start()) + 1 : start + run.start()]
        after = value[start + run.end() :][:1]
        # A single break is folded into a space, but not beside a line that is indented further.
        folds = style in ("", "'") or (style == ">" and before[:1].strip() and after.strip())
        written = newline * len(run[0])
        if folds:
            written += newline
        if after or style == "'":
            written += indent
        return written

    return re.sub("\n+", breaks, part.replace("'", "''") if style == "'" else part)


def _content_indent(text: str, node: Node) -> str:
    """What a new line of the scalar starts with."""
    if node.style in ("|", ">"):
        first = margin(text, end_of(_SPACE, text, line_end(text, node.body)))
        content = node.text.lstrip("\n")
        own = len(content) - len(content.lstrip(" "))
        return first[: len(first) - own]
    last = margin(text, node.end)
    return last if line_end(text, node.body) < node.end else last + "    "


def _may_stay_plain(node: Node, value: str) -> bool:
    if not node.text or "\n" in value or "\t" in value:
        return False
    if node.in_flow and _DISPUTED_IN_FLOW.search(value):
        return False
    return reads_as_text(value)


def rewordings(text: str, node: Node, value: str, newline: str) -> Iterator[str]:
    """Texts in which the scalar may read as `value`, from the least changed. Each is still to be checked."""
    if node.style != '"' and UNPRINTABLE.search(value):
        return
    if not node.style and not _may_stay_plain(node, value):
        return
    old, new = _TOKEN.findall(node.text), _TOKEN.findall(value)
    places, offsets = _places(text, node, old), list(accumulate(map(len, new), initial=0))
    indent, edited = _content_indent(text, node), text
    for old_start, old_end, new_start, new_end in reversed(list(hunks(old, new))):
        words = _written(value, offsets[new_start], offsets[new_end], node.style, newline, indent)
        start, end = places[old_start], places[old_end]
        joint = _LAST_JOINT.search(text, start, end) if node.style == '"' else None
        edited = edited[:start] + words + edited[joint.start(1) if joint else end :]
    yield edited
    if node.style in ("|", ">"):
        body = value.removesuffix("\n")
        comment = text[node.body : line_end(text, node.body)].lstrip("|>+-0123456789")
        chomping = "" if value.endswith("\n") else "-"
        header = node.style + chomping + comment
        words = _written(body, 0, len(body), node.style, newline, indent)
        yield text[: node.body] + header + newline + indent + words + text[content_end(text, node) :]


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
        text, indent = self._text, _content_indent(self._text, model)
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
