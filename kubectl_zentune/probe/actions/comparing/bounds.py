"""The bounds of loops that count batches, as in `if i >= 500: break`. With one, a split changes the work."""

from __future__ import annotations

import ast
import linecache
from collections.abc import Iterator
from typing import Any

from kubectl_zentune.probe.hooks import variables_of


def _limits(frame: Any) -> Iterator[list[Any]]:
    """For each way out of a loop around the frame's line, the expressions with its counter and its bound."""
    for node in ast.walk(ast.parse("".join(linecache.getlines(frame.f_code.co_filename)))):
        if isinstance(node, (ast.For, ast.While)) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
            yield [node.test] if isinstance(node, ast.While) else [node.target, *_slicing(node.iter)]
            for each in ast.walk(node):
                if isinstance(each, ast.If) and isinstance(each.body[-1], (ast.Break, ast.Return)):
                    yield [each.test]


def _slicing(iterable: Any) -> Iterator[Any]:
    for call in (each for each in ast.walk(iterable) if isinstance(each, ast.Call)):
        if getattr(call.func, "id", getattr(call.func, "attr", "")) in ("range", "trange", "islice"):
            yield from call.args


def _value(node: Any, names: dict[str, Any]) -> Any:
    """It calls none of the program's code, as a property would."""
    holder = _value(node.value, names) if isinstance(node, (ast.Attribute, ast.Subscript)) else None
    if isinstance(node, ast.Attribute) and not isinstance(getattr(type(holder), node.attr, None), property):
        return getattr(holder, node.attr, None)
    if isinstance(node, ast.Subscript) and type(holder) is dict and isinstance(node.slice, ast.Constant):
        return holder.get(node.slice.value)
    return names.get(node.id) if isinstance(node, ast.Name) else getattr(node, "value", None)


def read(frame: Any) -> Iterator[list[int]]:
    """Each limit's whole numbers as they are now, with 0 for its other parts."""
    for limit in _limits(frame):
        parts = [each for expression in limit for each in ast.walk(expression)]
        names = variables_of(frame, [each.id for each in parts if isinstance(each, ast.Name)])
        values = [_value(each, {**frame.f_globals, **names}) for each in parts]
        is_off = any(each is False for each in values) or any(isinstance(each, ast.Mod) for each in parts)
        yield [each if type(each) is int and not is_off else 0 for each in values]
