"""Reads a loop's source for the comparisons that end it, as in `if step >= limit: break`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from kubectl_zentune.probe.meters.expressions import called_name, truth_of

LOOPS = (ast.For, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_OPPOSITES = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.NotEq: ast.Eq}
_MOST_FLAGS = 3  # between a comparison and its `break`, as in `stop = is_last or ...`


def is_around(node: Any, line: int) -> bool:
    return bool(node.lineno <= line <= node.end_lineno)


def text_of(node: Any) -> str:
    """The same for a variable where it is read and where it is set."""
    return ast.dump(node).replace("Store()", "Load()")


def stores(variable: Any, statements: list[Any]) -> Iterator[Any]:
    """The assignments and `for` loops among them that set it."""
    kind, wanted = type(variable), text_of(variable)
    for node in (each for statement in statements for each in ast.walk(statement)):
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        parts = (part for target in targets if target for part in ast.walk(target))
        if any(type(part) is kind and text_of(part) == wanted for part in parts):
            yield node


def exits(node: Any, frame: Any) -> Iterator[tuple[Any, Any, bool]]:
    """Each as the side that has to catch up, the other side, and whether it has to pass that."""
    tests = [(node.test, False)] if isinstance(node, ast.While) else []
    for test, truth in [*tests, *_guards(node.body, frame)]:
        yield from _comparisons(test, truth, node, frame, _MOST_FLAGS)


def _guards(statements: list[Any], frame: Any) -> Iterator[tuple[Any, bool]]:
    for node in statements:
        if isinstance(node, ast.If):
            last = node.body[-1]
            is_exit = called_name(getattr(last, "value", None)) == "exit" or isinstance(last, ast.Return)
            if is_exit or isinstance(last, ast.Break):
                yield node.test, True
            is_taken = node.body[0].lineno <= frame.f_lineno <= (last.end_lineno or 0)
            inner = node.body if is_taken or truth_of(node.test, frame) else node.orelse
            yield from _guards(inner, frame)
        elif not isinstance(node, (*LOOPS, *_FUNCTIONS)):
            yield from _guards(getattr(node, "body", []), frame)


def _comparisons(test: Any, truth: bool, node: Any, frame: Any, flags: int) -> Iterator[Any]:
    """Those that alone can still give the test this truth."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        yield from _comparisons(test.operand, not truth, node, frame, flags)
    elif isinstance(test, ast.BoolOp):
        needs_all = isinstance(test.op, ast.And) == truth
        parts = [each for each in test.values if truth_of(each, frame) is not truth]
        for part in parts if len(parts) == 1 or not needs_all else ():
            yield from _comparisons(part, truth, node, frame, flags)
    elif isinstance(test, ast.Compare) and len(test.ops) == 1:
        kind: Any = type(test.ops[0]) if truth else _OPPOSITES.get(type(test.ops[0]))
        if kind in (ast.Gt, ast.GtE, ast.Eq):
            yield test.left, test.comparators[0], kind is ast.Gt
        elif kind in (ast.Lt, ast.LtE):
            yield test.comparators[0], test.left, kind is ast.Lt
    elif isinstance(test, (ast.Name, ast.Attribute)) and flags:
        for source in _sources(test, truth, node.body):
            yield from _comparisons(*source, node, frame, flags - 1)


def _sources(flag: Any, truth: bool, statements: list[Any]) -> Iterator[tuple[Any, bool]]:
    """The tests that set a flag: by their own value, or as in `if step >= limit: done = True`."""
    for store in stores(flag, statements):
        value = getattr(store, "value", None)
        if not isinstance(value, ast.Constant):
            yield value, truth
        elif value.value is truth:
            ifs = (each for top in statements for each in ast.walk(top) if isinstance(each, ast.If))
            yield from ((each.test, True) for each in ifs if store in each.body)
