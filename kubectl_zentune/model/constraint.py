"""`--constraint` expressions: arithmetic and comparisons over parameters, never Python's `eval`."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.space import Value
from kubectl_zentune.model.units import quantity

MAX_LENGTH = 500

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Not: operator.not_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.And, ast.Or, ast.Compare, ast.Name, ast.Load)


@lru_cache(maxsize=4096)
def identifier(name: str) -> str:
    """A parameter's name as a constraint writes it."""
    return re.sub(r"\W", "_", name.lstrip("+"))


class Constraint:
    def __init__(self, expression: str) -> None:
        self.expression = expression
        hint = "Use arithmetic and comparisons only, like: batch_size * accum == 256"
        if len(expression) > MAX_LENGTH:
            raise InputError(f"A constraint is longer than {MAX_LENGTH} characters.", "Split it in two.")
        try:
            self._tree = ast.parse(expression.strip(), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise InputError(f"Cannot read the constraint '{expression}'.", hint) from None
        nodes = list(ast.walk(self._tree))
        if not is_arithmetic(self._tree) or not any(isinstance(node, ast.Compare) for node in nodes):
            raise InputError(f"The constraint '{expression}' is not a plain comparison.", hint)
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)}

    def check_names(self, parameters: Iterable[str]) -> None:
        known = {identifier(name) for name in parameters}
        if unknown := sorted(self.names - known):
            raise InputError(
                f"The constraint '{self.expression}' names '{unknown[0]}', which is not a knob.",
                f"{did_you_mean(unknown[0], known)} Write - and . in names as _.",
            )

    def holds(self, params: Mapping[str, Value]) -> bool:
        """False also where the expression has no value, as for a division by zero."""
        values = {identifier(name): value for name, value in params.items()}
        try:
            return bool(evaluate(self._tree, values))
        except (ArithmeticError, TypeError, ValueError, KeyError):
            return False


def is_arithmetic(tree: ast.expr) -> bool:
    return all(map(_is_allowed, ast.walk(tree)))


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    return isinstance(node, _STRUCTURE) or type(node) in _OPERATORS


def _operand(value: Any) -> Any:
    amount = quantity(value) if isinstance(value, str) else None
    return value if amount is None else float(amount)


def evaluate(node: ast.expr, values: Mapping[str, Value]) -> Any:
    match node:
        case ast.Constant(value=value):
            return _operand(value)
        case ast.Name(id=name):
            return _operand(values[name])
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](evaluate(operand, values))
        case ast.BinOp(left=left, op=op, right=right):
            sides = evaluate(left, values), evaluate(right, values)
            if any(isinstance(side, str) for side in sides):
                raise TypeError("text in arithmetic")  # 'a' * 10**9 would fill the memory
            return _OPERATORS[type(op)](*sides)
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(evaluate(part, values) for part in parts)
        case ast.Compare(left=left, ops=ops, comparators=others):
            terms = [evaluate(term, values) for term in (left, *others)]
            return all(_OPERATORS[type(op)](*terms[i : i + 2]) for i, op in enumerate(ops))
    raise TypeError(type(node).__name__)
