"""`--guard` expressions: one metric, compared with a number or with its value in the unchanged job."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from itertools import pairwise

from kubectl_zentune.model.constraint import MAX_LENGTH, evaluate, identifier, is_arithmetic
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.units import quantity

BASELINE = "baseline"
MAX_GUARDS = 16

_EXAMPLES = "Write it like: eval_loss <= baseline * 1.01, or: peak_memory < 30Gi"
# A shell takes the inner quotes out of 'peak_memory < '30Gi''.
_BARE_QUANTITY = re.compile(r"""(?<![\w.'"])\d+(?:\.\d+)?(?:[KMGT]i|[kMGT])(?![\w'"])""")
_ROUNDING = 1e-12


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
        if not (isinstance(tree, ast.Compare) and is_arithmetic(tree)):
            raise self._error("is not a plain comparison", _hint_for(self.expression))
        for node in ast.walk(tree):
            text = node.value if isinstance(node, ast.Constant) else None
            if isinstance(text, str) and quantity(text) is None:
                hint = "Write a size like 30Gi, and a metric's name with no quotes and with _ for / . or -."
                raise self._error(f"has '{text}', which is not a number", hint)
        if _divides_by_zero(tree):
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
        """False also where the expression has no value, as for NaN."""
        try:
            return bool(evaluate(self._tree, self._values(value, baseline)))
        except (ArithmeticError, TypeError, ValueError):
            return False

    def excess(self, value: float, baseline: float | None = None) -> float:
        """How far past its nearest limit the value is, as a share. Below zero if there is room."""
        try:
            terms = (self._tree.left, *self._tree.comparators)
            sides = [evaluate(term, self._values(value, baseline)) for term in terms]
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


def _divides_by_zero(tree: ast.Compare) -> bool:
    divisors = [
        node.right
        for node in ast.walk(tree)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod)
    ]
    return any(isinstance(each, ast.Constant) and each.value == 0 for each in divisors)


def _hint_for(expression: str) -> str:
    name = re.match(r"\s*([^<>=!]*[^<>=!\s])", expression)
    if name and re.fullmatch(r"\w+(?:[-/.@: ]\w+)+", name[1]) and BASELINE not in name[1]:
        return f"Write the metric's name as {identifier(name[1])}."
    if "%" in expression:
        return "Write a share as a factor: baseline * 1.01 allows 1% more."
    return _EXAMPLES
