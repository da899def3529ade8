"""Changes one argument or statement of Python source, and no other character."""

import ast
import re
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from kubectl_zentune.model.lines import BYTE_ORDER_MARK, LINE_BREAK, break_at, line_end, line_start, margin

_FOLLOWING = re.compile(r"[ \t]*;[ \t]*")
_LEADING = re.compile(r"[ \t]*;[ \t]*\Z")
_COMMA = re.compile(r"(?:\s|\)|#[^\r\n]*+)*+,")


class Unsafe(Exception):
    """The edit might do something else than was measured. The message completes "... because"."""


class Edit(NamedTuple):
    start: int
    end: int
    new: str


def _parsed(text: str, problem: str) -> ast.Module:
    text = text.removeprefix(BYTE_ORDER_MARK)  # a ConfigMap keeps that of the file it was made from
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of the program's escape sequences
            compile(text, "", "exec", dont_inherit=True)  # only this finds a repeated keyword
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        raise Unsafe(problem) from None


def last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


class Source:
    """Each method that returns edits is about the text as it is, so those of several can be combined."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = _parsed(text, "this Python cannot parse the file")
        self.nodes = list(ast.walk(self.tree))
        breaks = list(LINE_BREAK.finditer(text))
        first = int(text.startswith(BYTE_ORDER_MARK))
        self._starts = [0, first, *(each.end() for each in breaks)]  # by line number
        self._aliases = {each.asname: each.name for each in self.nodes if isinstance(each, ast.alias)}

    def edited(self, edits: list[Edit]) -> str:
        text = self.text
        for start, end, new in sorted(edits, key=lambda edit: edit[:2])[::-1]:
            text = text[:start] + new + text[end:]
        _parsed(text, "the changed file would not parse")
        return text

    def span(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        def index(line: int, offset: int) -> int:  # Python counts columns in bytes
            start = self._starts[line]
            return start + len(self.text[start : start + offset].encode()[:offset].decode())

        return index(node.lineno, node.col_offset), index(node.end_lineno or 0, node.end_col_offset or 0)

    def callee(self, call: ast.Call) -> str:
        return self._aliases.get(last_name(call.func), last_name(call.func))

    def calls(self, line: int | None, is_meant: Callable[[ast.Call], object]) -> list[ast.Call]:
        """Those whose name is on this line, or anywhere for None."""
        calls = (node for node in self.nodes if isinstance(node, ast.Call) and is_meant(node))
        return [each for each in calls if not line or each.lineno <= line <= (each.func.end_lineno or 0)]

    def with_value(self, node: ast.expr, value: object) -> Edit:
        """A constant of the module that serves only this place is changed where it is defined."""
        uses = [each for each in self.nodes if isinstance(node, ast.Name) and _names(each, node.id)]
        for each in self.tree.body if len(uses) == 2 else ():
            is_constant = isinstance(each, ast.Assign) and isinstance(each.value, ast.Constant)
            if isinstance(each, ast.Assign) and is_constant and [*each.targets, node] in (uses, uses[::-1]):
                return Edit(*self.span(each.value), repr(value))
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
            raise Unsafe("the argument also sets a variable")
        return Edit(*self.span(node), repr(value))

    def with_arguments(self, call: ast.Call, values: dict[str, object], names: list[str]) -> list[Edit]:
        """`names` are those of its positional arguments."""
        if any(isinstance(each, ast.Starred) for each in call.args):
            raise Unsafe("the call unpacks its arguments with *")
        given = dict(zip(names, call.args, strict=False)) | {k.arg: k.value for k in call.keywords if k.arg}
        edits = [self.with_value(given[name], values[name]) for name in values if name in given]
        new = {name: value for name, value in values.items() if name not in given}
        unpacked = [each.value for each in call.keywords if each.arg is None]
        if new and len(unpacked) > 1:
            raise Unsafe("the call unpacks several mappings")
        if new and unpacked:  # it may have the name too, which Python would refuse
            start, end = self.span(unpacked[0])
            items = "".join(f', "{name}": {value!r}' for name, value in new.items())
            if not isinstance(unpacked[0], ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Dict):
                raise Unsafe("the call works out a mapping of its arguments")
            return [*edits, Edit(start, start, "{**"), Edit(end, end, items + "}")]
        return edits + self._appended(call, [f"{name}={value!r}" for name, value in new.items()])

    def _appended(self, call: ast.Call, arguments: list[str]) -> list[Edit]:
        text, closing = self.text, self.span(call)[1] - 1
        start, end = max((self.span(each) for each in [*call.args, *call.keywords]), default=(0, 0))  # type: ignore[arg-type]
        if not arguments or not end:
            return [Edit(closing, closing, ", ".join(arguments))]
        if end > closing:
            raise Unsafe("the call's only argument is a generator")
        comma = _COMMA.match(text, end, closing)
        if comma:
            end = comma.end()
        elif ")" in re.sub(r"#.*", "", text[end:closing]):
            end = closing  # the last argument has brackets of its own
        starts_its_line = start - line_start(text, start) == len(margin(text, start))
        if starts_its_line and line_end(text, end) < closing:
            lines = ",".join(break_at(text, end) + margin(text, start) + each for each in arguments)
            added = Edit(line_end(text, end), line_end(text, end), lines + ("," if comma else ""))
            return [Edit(end, end, "" if comma else ","), added]
        return [Edit(end, end, f" {', '.join(arguments)}," if comma else f", {', '.join(arguments)}")]

    def block_of(self, node: ast.AST) -> tuple[list[ast.stmt], ast.stmt]:
        """The innermost statement that holds the node, and the statements among which it stands."""
        blocks = (value for each in self.nodes for _, value in ast.iter_fields(each) if type(value) is list)
        held = [(block, each) for block in blocks for each in block if isinstance(each, ast.stmt)]
        line = getattr(node, "lineno", 0)
        near = (pair for pair in reversed(held) if line <= (pair[1].end_lineno or 0))
        return next(pair for pair in near if any(each is node for each in ast.walk(pair[1])))

    def before(self, statement: ast.stmt, new: str) -> Edit:
        start = self.span(statement)[0]
        indent = margin(self.text, start)
        starts_its_line = start - line_start(self.text, start) == len(indent)
        return Edit(start, start, new + (break_at(self.text, start) + indent if starts_its_line else "; "))

    def without(self, calls: list[ast.Call]) -> list[Edit]:
        """A block that would be left empty keeps a `pass`."""
        text, edits = self.text, []
        for call in calls:
            block, statement = self.block_of(call)
            if getattr(statement, "value", None) is not call or not isinstance(statement, ast.Expr):
                raise Unsafe("the call's result is used")
            start, end = self.span(statement)
            kept = [each for each in block if not (isinstance(each, ast.Expr) and each.value in calls)]
            kept = kept or block[:1]
            beside = [each for each in kept if statement.lineno in (each.lineno, each.end_lineno)]
            following, leading = _FOLLOWING.match(text, end), _LEADING.search(text, 0, start)
            if statement in kept:
                edits.append(Edit(start, end, "pass"))
            elif leading and (not following or not beside or self.span(beside[0])[0] < start):
                edits.append(Edit(leading.start(), end, ""))
            else:
                edits.append(Edit(start, following.end() if following and beside else end, ""))
        # A line with nothing left on it goes too. One with a comment keeps that.
        for first in {line_start(text, edit.start) for edit in edits}:
            own = sorted(edit for edit in edits if line_start(text, edit.start) == first)
            last = line_end(text, own[-1].end)
            is_bare = not text[first : own[0].start].strip() and not any(edit.new for edit in own)
            is_joined = all(one.end == other.start for one, other in pairwise(own))
            if is_bare and is_joined:
                rest = text[own[-1].end : last].lstrip(" \t;")
                ending = LINE_BREAK.match(text, last)
                whole = (
                    (own[0].start, last - len(rest)) if rest else (first, ending.end() if ending else last)
                )
                edits = [*(edit for edit in edits if edit not in own), Edit(*whole, "")]
        return edits


def _names(node: ast.AST, name: str) -> bool:
    """Whether it is a use of this variable, or anything else that may bind or reach it."""
    return name in (
        getattr(node, field, None) for field in ("id", "arg", "name", "asname")
    ) and not isinstance(node, ast.keyword)
