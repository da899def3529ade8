"""A module does the same once it is made small."""

import ast

from kubectl_zentune.probe.minify import minified

SOURCE = '''"""A docstring."""
from __future__ import annotations
from typing import Any

order: int = 2
a = 100


class Counter:
    """Nothing else."""

    declared: int


def total(numbers: list[int], *more: Any, scale: int = 1, **named: int) -> tuple[int, str]:
    # A comment.
    doubled = [order * 2 for order in numbers]
    result: int = sum(
        doubled + list(more),  # another
        start=order + a,
    )
    label = "ä # b"

    def add(result_of=0):
        nonlocal result
        result += result_of + len(named)

    add(result_of=1 if doubled else 0)
    return result * scale, f"{label!s:>6} {{}}"
'''


def run(source):
    names = {}
    exec(source, names)
    return names["total"]([1, 2], 3, scale=2, x=1)


def test_it_gives_the_same_results_from_the_same_lines_with_less_text():
    small = minified(SOURCE)
    assert run(small) == run(SOURCE) == (226, " ä # b {}")
    assert "doubled" not in small and "comment" not in small and "typing" not in small
    last = [ast.parse(text).body[-1].body[-1].lineno for text in (small, SOURCE)]
    assert last[0] == last[1]
