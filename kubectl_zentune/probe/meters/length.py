"""A run's length by its outermost loop, if that goes through a `range` or counts up to a limit on steps."""

from __future__ import annotations

import ast
import linecache
import re
from typing import Any

from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import callers, variables_of
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters.stacks import is_own
from kubectl_zentune.probe.protocol import STEP_LIMIT

_LOOPS = (ast.For, ast.While)
_PLAIN = r"(tqdm\.)?(tqdm\()?t?range\(([\w\s.,+*/-]+)\)"  # so that working out its bounds calls nothing
_UP_TO = rf"(\w+) *[<>](=?) *((\w+\.)*{STEP_LIMIT})"
_ROUNDS = 3  # the second must have as many updates as the first, which the third's start shows


class Rounds:
    def __init__(self) -> None:
        self.total_steps: int | None = None
        self._code: Any = None
        self._name, self._range = "", range(0)
        self._starts: list[int] = []  # the step with which each round began

    def stepped(self, _optimizer: Any) -> None:
        if not self._has_more_to_see():
            loop.on_step.remove(self.stepped)

    @guarded
    def _has_more_to_see(self) -> bool:
        frames = callers()
        if not self._code:
            self._find_loop(frames)
        frame = next((each for each in frames if each.f_code is self._code), None)
        value = frame and variables_of(frame, [self._name]).get(self._name)
        if type(value) is not int or value not in self._range:
            return False
        if self._range.index(value) == len(self._starts):
            self._starts.append(loop.steps + loop.skipped)
        if len(self._starts) < _ROUNDS:
            return self._range.index(value) == len(self._starts) - 1  # else a round had no update
        first, second, third = self._starts
        if third - second == second - first:
            self.total_steps = len(self._range) * (second - first)
        return False

    def _find_loop(self, frames: list[Any]) -> None:
        for frame in reversed(frames):
            source = "".join(linecache.getlines(frame.f_code.co_filename)) if is_own(frame.f_code) else ""
            around = [
                node
                for node in ast.walk(ast.parse(source))
                if isinstance(node, _LOOPS) and node.lineno <= frame.f_lineno <= (node.end_lineno or 0)
            ]
            if around:
                self._follow(around[0], source, frame)
                return

    def _follow(self, node: ast.For | ast.While, source: str, frame: Any) -> None:
        found = _counting(node, source) if isinstance(node, ast.While) else _ranging(node, source)
        if found:
            self._name, bounds = found
            variables = variables_of(frame, re.findall(r"\w+", bounds))
            numbers = eval(f"({bounds},)", dict(frame.f_globals), variables)
            if not any(isinstance(each, float) for each in numbers):  # as an endless limit is
                self._range, self._code = range(*numbers), frame.f_code


def _ranging(node: ast.For, source: str) -> tuple[str, str] | None:
    """Its variable, and the arguments of its `range`."""
    call = re.match(_PLAIN + r"\s*($|[,)])", ast.get_source_segment(source, node.iter) or "")
    if call and isinstance(node.target, ast.Name) and not _may_leave(node):
        return node.target.id, call[3].rstrip().rstrip(",")
    return None


def _counting(node: ast.While, source: str) -> tuple[str, str] | None:
    """The same, for `while step < max_steps`, or a loop with `if step > max_steps: break`."""
    exits = [each.test for each in node.body if isinstance(each, ast.If) and _may_leave(each)]
    for test in [node.test, *exits]:
        text = ast.get_source_segment(source, test) or ""
        limit = re.fullmatch(_UP_TO, text)
        if limit and ("<" in text) == (test is node.test):
            includes_it = bool(limit[2]) == (test is node.test)
            return limit[1], f"{limit[1]}, {limit[3]} + {int(includes_it)}"
    return None


def _may_leave(node: ast.AST, is_inner: bool = False) -> bool:
    """By `break`, `return`, or a call of `exit`."""
    for child in ast.iter_child_nodes(node):
        is_exit = getattr(child, "attr", None) == "exit" or getattr(child, "id", None) == "exit"
        if is_exit or isinstance(child, ast.Return) or (isinstance(child, ast.Break) and not is_inner):
            return True
        if _may_leave(child, is_inner or isinstance(child, _LOOPS)):
            return True
    return False


rounds = Rounds()
loop.on_step.add(rounds.stepped)
