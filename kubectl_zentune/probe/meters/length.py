"""A run's length, from the loops around its first update.

A loop ends at the first of its limits: its `range`, its loader, or a comparison that `exits` finds. A limit's
counter is watched until it has moved twice, which shows what a round holds. Until it has moved, a round holds
all of the loop inside it. Any other way out, such as early stopping, leaves the length as it was planned.
"""

from __future__ import annotations

import ast
import linecache
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import Any

from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import callers, is_own
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters.exits import LOOPS, exits, is_around, stores
from kubectl_zentune.probe.meters.expressions import called_name, length_of, value_of

_NO_TRAINING_LOOPS = r"-packages/(torch|jax|flax|accelerate)/"  # not worth parsing
_AS_THEY_ARE = ("", "enumerate", "zip", "tqdm", "range", "trange")  # another call may make batches of a list
_MARKS = 3  # the second round must be like the first, which the third's start shows
_ALIKE = 1.25  # times; rounds differ by the batches of an update that spans two epochs
_MOST_UPDATES = 20_000  # that are watched for a counter that never moves
_ENDLESS = 1e9  # rounds, as a limit that is meant never to be reached

# A size is a most of updates and a most of batches, since accumulation may change as a run goes on.
_NO_LIMIT = (math.inf, math.inf)


class Limit:
    """Rounds that nothing counts, as those through a list."""

    def __init__(self, home: int, rounds: float) -> None:
        self.home = self.level = home  # the loop that it is in, and the outermost that it ends
        self.rounds = rounds

    def size(self, inner: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(self.rounds * each for each in inner) if 0 < self.rounds < _ENDLESS else _NO_LIMIT


class Counter(Limit):
    """`low` goes towards `high`. `stride` is by how much in each round, where the source shows that."""

    def __init__(self, home: int, frame: Any, low: Any, high: Any, stride: int | None) -> None:
        super().__init__(home, 0)
        self._code, self._sides, self._stride = frame.f_code, (low, high), stride
        self.beyond = 0  # by how much it has to pass `high`
        self.last_round = 0  # 1 if the round in which it gets there still trains
        self._marks: list[tuple[float, int, int]] = []  # as it moved: its gap, the updates and the batches

    def read(self, frames: list[Any]) -> bool:
        """Returns whether there is more to see."""
        frame = next((each for each in frames if each.f_code is self._code), None)
        low, high = (value_of(each, frame) for each in self._sides)
        if not (_is_whole(low) and _is_whole(high)):
            return loop.steps < _MARKS  # the first round may have yet to set it
        gap, marks = (high - low + self.beyond) / (self._stride or 1), self._marks
        if not marks or gap < marks[-1][0]:
            marks.append((gap, loop.steps + loop.skipped, loop.batches))
        return 0 < gap == marks[-1][0] and len(marks) < _MARKS

    def size(self, inner: tuple[float, ...]) -> tuple[float, ...]:
        marks = self._marks
        if not marks or marks[0][0] <= 0 or not (self._stride or len(marks) == _MARKS):
            return _NO_LIMIT
        gap, first_step, _ = marks[0]
        self.rounds = math.ceil(gap) + self.last_round
        if len(marks) == 1 or gap >= _ENDLESS:
            return super().size(inner)
        moves, (moved, steps, batches) = len(marks) - 1, (abs(a - b) for a, b in zip(marks[0], marks[-1]))
        by_batches = steps > moves and batches > 0
        unit = 1 + by_batches
        rates = [(new[unit] - old[unit]) / (old[0] - new[0]) for old, new in zip(marks, marks[1:])]
        if not _are_alike(rates[0], rates[-1]):
            return _NO_LIMIT
        rounds = math.ceil(gap * moves / moved) + self.last_round
        if not by_batches:
            return first_step - 1 + rounds * steps / moves, math.inf
        is_as_expected = _are_alike(batches / moves, inner[1])
        return math.inf, rounds * (inner[1] if is_as_expected else batches / moves)


class Epoch(Limit):
    """A pass through the loader."""

    def size(self, inner: tuple[float, ...]) -> tuple[float, ...]:
        return math.inf, (loop.source and (self.rounds or loop.source.batches)) or math.inf


def _is_whole(number: Any) -> bool:
    return type(number) is int or (type(number) is float and number.is_integer())


def _are_alike(one: float, other: float) -> bool:
    return max(one, other) <= _ALIKE * min(one, other)


def _loops() -> Iterator[tuple[Any, Any, Any]]:
    """Those that are running, the outermost first. Each with its frame, and its file's tree."""
    frames = takewhile(lambda each: "/multiprocessing/" not in each.f_code.co_filename, callers())
    for frame in reversed(list(frames)):
        file = frame.f_code.co_filename
        around: list[Any] = []
        if not re.search(_NO_TRAINING_LOOPS, file):
            with suppress(SyntaxError):  # the file has changed
                tree = ast.parse("".join(linecache.getlines(file)))
                nodes = (node for node in ast.walk(tree) if isinstance(node, (*LOOPS, ast.FunctionDef)))
                for node in (node for node in nodes if is_around(node, frame.f_lineno)):
                    around = [*around, node] if isinstance(node, LOOPS) else []
        for node in around:
            if not is_around(node, _forked_at.get(frame.f_code, 0)):  # else it is the parent's
                yield node, frame, tree


def _iterated(node: Any, frame: Any) -> tuple[Any, Any]:
    """What a `for` goes through, without the bars and other calls around it, and the total that they show."""
    items, total = node.iter, None
    while isinstance(items, ast.Call) and items.args and called_name(items) not in ("range", "trange"):
        totals = [each.value for each in items.keywords if each.arg == "total"]
        totals += items.args[1:] if called_name(items) == "islice" else []
        total = total or (totals and value_of(totals[-1], frame))
        items = None if called_name(items) == "cycle" else items.args[0]
    value = value_of(items, frame)
    held = getattr(value, "__dict__", {})
    total = total or held.get("total")
    return held.get("iterable", value), total if _is_whole(total) else None


class Nest:
    def __init__(self) -> None:
        self._loops: list[tuple[Any, Any, Any]] = list(_loops())
        self._limits: list[Limit] = []
        for home, (node, frame, _) in enumerate(self._loops):
            self._limits += [self._exit(home, *each) for each in exits(node, frame)]
        for home in reversed(range(len(self._loops))):
            self._limits += self._header(home)
        owners = [is_own(frame.f_code.co_filename) for _, frame, _ in self._loops]
        self._first_own = owners.index(True) if any(owners) else 0
        self._depth, self._loops = len(owners), []  # frames would keep their tensors alive
        self.watched = [each for each in self._limits if isinstance(each, Counter)]

    def _header(self, home: int) -> Iterator[Limit]:
        node, frame, _ = self._loops[home]
        if isinstance(node, ast.While):
            return
        items, total = _iterated(node, frame)
        target, length = node.target, length_of(items)
        is_counted = not isinstance(target, ast.Tuple) and not any(stores(target, node.body))
        if type(items) is range and is_counted:
            yield Counter(home, frame, target, ast.Constant(items.stop), items.step)
        elif loop.source and length is None and not any(type(each) is Epoch for each in self._limits):
            # A generator may be endless. In an epoch that has no other end, it cannot be.
            has_end = any(each.level == home for each in self._limits)
            if total or hasattr(type(items), "__len__") or (home and not has_end):
                yield Epoch(home, total or 0)
        elif total or (length and not hasattr(items, "ndim") and called_name(node.iter) in _AS_THEY_ARE):
            yield Limit(home, total or length or 0)

    def _exit(self, home: int, low: Any, high: Any, is_strict: bool) -> Counter:
        node, frame, tree = self._loops[home]
        variable = next((each for each in ast.walk(low) if isinstance(each, (ast.Name, ast.Attribute))), high)
        setters = list(stores(variable, [node]))
        # What adds one with no `if` around it counts something. A count of bad epochs has one.
        bodies = (each.body for each in ast.walk(tree) if each is node or isinstance(each, ast.FunctionDef))
        additions = [each for body in bodies for each in body if isinstance(each, ast.AugAssign)]
        strides = [getattr(each.value, "value", None) for each in stores(variable, additions)]
        counter = Counter(home, frame, low, high, 1 if node in setters or strides == [1] else None)
        counter.beyond = is_strict
        step, check = frame.f_lineno, low.lineno
        moves = [each.lineno for each in setters if isinstance(each, ast.For) or each.lineno != step]
        between = [(step < line <= check) if step < check else not check < line <= step for line in moves]
        counter.last_round = bool(between) and not any(between)
        counter.level = self._level(variable, home)
        return counter

    def _level(self, variable: Any, home: int) -> int:
        """The outermost loop through which it counts on, and is not set back."""
        for level in reversed(range(home + 1)):
            node, frame, tree = self._loops[level]
            outer = self._loops[level - 1] if level else None
            scopes = [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]
            function = [each for each in scopes if is_around(each, node.lineno)][-1:]
            statements = outer[0].body if outer and outer[1] is frame else function
            for store in stores(variable, statements):
                if isinstance(store, ast.For) or (
                    isinstance(store, ast.Assign) and isinstance(store.value, ast.Constant)
                ):
                    return level
        return 0

    def size(self, level: int = 0) -> tuple[float, ...]:
        if level == self._depth:  # with accumulation, a round may hold any part of an update
            return (1, math.inf) if level and loop.backwards <= loop.steps + loop.skipped else _NO_LIMIT
        sizes = [each.size(self.size(each.home + 1)) for each in self._limits if each.level == level]
        size = tuple(map(min, zip(_NO_LIMIT, *sizes)))
        # A launcher's loop, as fire's, goes round the program only once.
        return self.size(level + 1) if size == _NO_LIMIT and level < self._first_own else size


_nests: list[Nest] = []
_forked_at: dict[Any, int] = {}  # the line of each function


def _stepped(_optimizer: Any) -> None:
    if loop.total_steps or loop.rank or loop.steps > _MOST_UPDATES or not _has_more_to_see():
        loop.on_step.remove(_stepped)


@guarded
def _has_more_to_see() -> bool:
    _nests[:] = _nests or [Nest()]
    frames, nest = callers(), _nests[0]
    nest.watched = [each for each in nest.watched if each.read(frames)]
    return bool(nest.watched)


@guarded
def size() -> list[int | None]:
    """The most updates and the most batches of the run. Each is None where it has no known limit."""
    known = _nests[0].size() if _nests and loop.steps >= _MARKS else _NO_LIMIT
    return [math.ceil(each) if each < math.inf else None for each in known]


loop.on_step.add(_stepped)
os.register_at_fork(after_in_child=lambda: _forked_at.update({f.f_code: f.f_lineno for f in callers()}))
