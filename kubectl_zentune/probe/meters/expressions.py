"""The values of the program's own expressions. None of its functions or properties is called for them."""

from __future__ import annotations

import ast
import operator
from typing import Any

from kubectl_zentune.probe.hooks import variables_of
from kubectl_zentune.probe.loop import loop

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.USub: operator.neg, ast.Not: operator.not_,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge, ast.Eq: operator.eq,
    ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
}  # fmt: skip
_FUNCTIONS: dict[str, Any] = {"int": int, "min": min, "max": max, "range": range, "trange": range}
_PLAIN = (int, float, str, type(None))  # a tensor's operators might wait for its device

UNKNOWN: Any = object()


def value_of(node: Any, frame: Any) -> Any:
    try:
        return _value(node, frame)
    except Exception:
        return UNKNOWN


def truth_of(node: Any, frame: Any) -> bool | None:
    value = value_of(node, frame)
    return bool(value) if isinstance(value, _PLAIN) else None


def called_name(node: Any) -> str:
    function = getattr(node, "func", None)
    return getattr(function, "id", getattr(function, "attr", ""))


def length_of(items: Any) -> int | None:
    """A class of the program's own may shuffle, or use itself up, to find its length."""
    if type(items) in (list, tuple, range, dict, str) or hasattr(type(items), "ndim"):
        return len(items)
    return None


def _value(node: Any, frame: Any) -> Any:
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.Name):
        own = variables_of(frame, [node.id])
        return (own or frame.f_globals)[node.id]
    if isinstance(node, ast.Attribute):
        holder = _value(node.value, frame)
        is_property = isinstance(getattr(type(holder), node.attr, None), property)
        return UNKNOWN if is_property else getattr(holder, node.attr)
    if isinstance(node, ast.Subscript):
        holder, key = _value(node.value, frame), _value(node.slice, frame)
        return holder[key] if type(holder) is tuple or key in holder.keys() else UNKNOWN  # noqa: SIM118
    if type(node).__name__ == "Index":  # Python 3.8 has this around a key
        return _value(node.value, frame)
    if called_name(node) == "len":
        items = _value(node.args[0], frame)
        return loop.source and loop.source.batches if "batch_sampler" in dir(items) else length_of(items)
    if called_name(node) == "get":
        holder = _value(node.func.value, frame)
        return (
            holder.get(*(_value(each, frame) for each in node.args)) if hasattr(holder, "keys") else UNKNOWN
        )
    if isinstance(node, ast.Call):
        function, parts = _FUNCTIONS[called_name(node)], node.args
    else:
        [kind] = getattr(node, "ops", None) or [node.op]
        function = _OPERATORS[type(kind)]
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    values = [_value(each, frame) for each in parts]
    return function(*values) if all(isinstance(each, _PLAIN) for each in values) else UNKNOWN
