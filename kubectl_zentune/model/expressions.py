"""Constraints and guards: arithmetic and comparisons, never Python's `eval`.

A constraint relates parameters. A guard compares one metric with a number, or with its value in the
unchanged job.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise
from typing import Any

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import Value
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

BASELINE = "baseline"
MAX_GUARDS = 16

_EXAMPLES = "Write it like: eval_loss <= baseline * 1.01, or: peak_memory < 30Gi"
# A shell takes the inner quotes out of 'peak_memory < '30Gi''.
_BARE_QUANTITY = re.compile(r"""(?<![\w.'"])\d+(?:\.\d+)?(?:[KMGT]i|[kMGT])(?![\w'"])""")
_ROUNDING = 1e-12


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
        if not _is_arithmetic(self._tree) or not any(isinstance(node, ast.Compare) for node in nodes):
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
        return _holds(self._tree, {identifier(name): value for name, value in params.items()})


def _holds(tree: ast.expr, values: Mapping[str, Value]) -> bool:
    """False also where the expression has no value, as for NaN or a division by zero."""
    try:
        return bool(_evaluate(tree, values))
    except (ArithmeticError, TypeError, ValueError, KeyError):
        return False


def _is_arithmetic(tree: ast.expr) -> bool:
    return all(map(_is_allowed, ast.walk(tree)))


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float | str)
    return isinstance(node, _STRUCTURE) or type(node) in _OPERATORS


def _operand(value: Any) -> Any:
    amount = quantity(value) if isinstance(value, str) else None
    return value if amount is None else float(amount)


def _evaluate(node: ast.expr, values: Mapping[str, Value]) -> Any:
    match node:
        case ast.Constant(value=value):
            return _operand(value)
        case ast.Name(id=name):
            return _operand(values[name])
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](_evaluate(operand, values))
        case ast.BinOp(left=left, op=op, right=right):
            sides = _evaluate(left, values), _evaluate(right, values)
            if any(isinstance(side, str) for side in sides):
                raise TypeError("text in arithmetic")  # 'a' * 10**9 would fill the memory
            return _OPERATORS[type(op)](*sides)
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(_evaluate(part, values) for part in parts)
        case ast.Compare(left=left, ops=ops, comparators=others):
            terms = [_evaluate(term, values) for term in (left, *others)]
            return all(_OPERATORS[type(op)](*terms[i : i + 2]) for i, op in enumerate(ops))
    raise TypeError(type(node).__name__)


class Guard:
    def __init__(self, expression: str) -> None:
        self.expression = expression.strip()
        if len(expression) > MAX_LENGTH:
            raise InputError(f"A guard is longer than {MAX_LENGTH} characters.", _EXAMPLES)
        self._tree = self._parsed()
        names = [node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)]
        self.uses_baseline = BASELINE in names
        self.metric = self._only_metric(set(names) - {BASELINE})

    def _parsed(self) -> ast.Compare:
        try:
            tree = ast.parse(_BARE_QUANTITY.sub(r"'\g<0>'", self.expression), mode="eval").body
        except (SyntaxError, ValueError, MemoryError, RecursionError):
            raise self._error("cannot be read", _hint_for(self.expression)) from None
        if isinstance(tree, ast.BoolOp):
            raise self._error("has several conditions", "Give each as a guard of its own.")
        if not (isinstance(tree, ast.Compare) and _is_arithmetic(tree)):
            raise self._error("is not a plain comparison", _hint_for(self.expression))
        for node in ast.walk(tree):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and quantity(text) is None:
                hint = "Write a size like 30Gi, and a metric's name with no quotes and with _ for / . or -."
                raise self._error(f"has '{text}', which is not a number", hint)
            match node:
                case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod(), right=ast.Constant(value=0)):
                    raise self._error("divides by zero", _EXAMPLES)
        return tree

    def _only_metric(self, names: set[str]) -> str:
        if not names:
            raise self._error("names no metric", _EXAMPLES)
        if len(names) > 1:
            is_typo = not self.uses_baseline and get_close_matches(BASELINE, names, 1)
            hint = f"Did you mean '{BASELINE}'?" if is_typo else _hint_for(self.expression)
            raise self._error(f"names several metrics ({', '.join(sorted(names))})", hint)
        return names.pop()

    def _error(self, fault: str, hint: str) -> InputError:
        return InputError(f"The guard '{self.expression}' {fault}.", hint)

    def holds(self, value: float, baseline: float | None = None) -> bool:
        return _holds(self._tree, self._values(value, baseline))

    def excess(self, value: float, baseline: float | None = None) -> float:
        """How far past its nearest limit the value is, as a share. Below zero if there is room."""
        try:
            terms = (self._tree.left, *self._tree.comparators)
            sides = [_evaluate(term, self._values(value, baseline)) for term in terms]
            gap = float(min(_gap(one, other) for one, other in pairwise(sides)))
        except (ArithmeticError, TypeError, ValueError):
            return 1.0
        if not math.isfinite(gap):
            gap = 1.0
        return -gap if self.holds(value, baseline) else max(gap, _ROUNDING)

    def _values(self, value: float, baseline: float | None) -> dict[str, float]:
        return {self.metric: value, BASELINE: math.nan if baseline is None else baseline}


@lru_cache(maxsize=256)
def guard_of(expression: str) -> Guard:
    return Guard(expression)


def metrics_of(expressions: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(guard_of(each).metric for each in expressions))


def overriding(lower: Iterable[str], upper: Iterable[str]) -> tuple[str, ...]:
    """Both sources' guards, but only `upper`'s for a metric that both guard."""
    own = tuple(upper)
    taken = metrics_of(own)
    return (*(each for each in lower if guard_of(each).metric not in taken), *own)


def _gap(one: float, other: float) -> float:
    """As a share of the smaller."""
    return abs(one - other) / (min(abs(one), abs(other)) or 1.0)


def _hint_for(expression: str) -> str:
    name = re.match(r"\s*([^<>=!]*[^<>=!\s])", expression)
    if name and re.fullmatch(r"\w+(?:[-/.@: ]\w+)+", name[1]) and BASELINE not in name[1]:
        return f"Write the metric's name as {identifier(name[1])}."
    if "%" in expression:
        return "Write a share as a factor: baseline * 1.01 allows 1% more."
    return _EXAMPLES
