"""Finds a node for each of a job's pods."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kubectl_zentune.capacity.demand import Footprint, Placement, PodShape
from kubectl_zentune.capacity.nodes import Column, Mask, NodeTable

Columns = Mapping[str, Column]

_MOST_STATES = 32  # for the exact search; a master beside its workers makes two


def places(free: Columns, pod: Footprint, allowed: Mask) -> Column:
    """How many such pods fit on each node."""
    if any(name not in free for name in pod.requests):
        return np.zeros(len(allowed), np.int64)
    counts = free["pods"]
    for name, amount in pod.requests.items():
        if name != "pods":
            counts = np.minimum(counts, free[name] // amount)
    return np.maximum(counts, 0) * allowed


def pack(
    table: NodeTable, free: Columns, shapes: Sequence[PodShape], allowed: Sequence[Mask]
) -> list[Placement] | None:
    """For pods that do not mind their neighbours. The tightest nodes are used first, to keep large gaps."""
    placements: list[Placement] = []
    left = free
    for shape, mask in zip(shapes, allowed, strict=True):
        counts = places(left, shape.pod, mask)
        if counts.sum() < shape.count:
            return _pack_exactly(table, free, shapes, allowed) if placements else None
        taken = _tightest(counts, shape.count)
        placements += _placements(table, shape, taken)
        left = _less(left, shape.pod, taken)
    return placements


def _tightest(counts: Column, wanted: int) -> Column:
    order = np.argsort(counts, kind="stable")
    taken = np.zeros_like(counts)
    taken[order] = np.clip(wanted - (np.cumsum(counts[order]) - counts[order]), 0, counts[order])
    return taken


def _placements(table: NodeTable, shape: PodShape, taken: Column) -> list[Placement]:
    return [Placement(table.nodes[at].name, shape.pod, int(taken[at])) for at in np.flatnonzero(taken)]


def _less(free: Columns, pod: Footprint, taken: Column | int) -> Columns:
    left = {name: free[name] - amount * taken for name, amount in pod.requests.items() if name in free}
    return {**free, **left}


def _pack_exactly(
    table: NodeTable, free: Columns, shapes: Sequence[PodShape], allowed: Sequence[Mask]
) -> list[Placement] | None:
    """Puts the few odd pods where they cost the most numerous shape the fewest places."""
    *odd, (main, main_mask) = sorted(zip(shapes, allowed, strict=True), key=lambda pair: pair[0].count)
    wanted = tuple(shape.count for shape, _ in odd)
    capacity = places(free, main.pod, main_mask)
    if capacity.sum() < main.count or math.prod(count + 1 for count in wanted) > _MOST_STATES:
        return None
    options: dict[int, list[tuple[tuple[int, ...], int]]] = {}  # by node: (odd pods, places lost)
    for mix in list(itertools.product(*(range(count + 1) for count in wanted)))[1:]:
        left, fits = free, np.ones(len(capacity), bool)
        for (shape, mask), count in zip(odd, mix, strict=True):
            fits &= places(left, shape.pod, mask) >= count
            left = _less(left, shape.pod, count)
        lost = capacity - places(left, main.pod, main_mask)
        candidates = np.flatnonzero(fits)
        for at in candidates[np.argsort(lost[candidates], kind="stable")[: sum(wanted)]]:
            options.setdefault(int(at), []).append((mix, int(lost[at])))
    best: dict[tuple[int, ...], tuple[int, dict[int, tuple[int, ...]]]] = {(0,) * len(odd): (0, {})}
    for at, mixes in options.items():
        for (state, (cost, chosen)), (mix, more) in itertools.product(list(best.items()), mixes):
            after = tuple(map(sum, zip(state, mix, strict=True)))
            if all(map(int.__le__, after, wanted)) and (after not in best or cost + more < best[after][0]):
                best[after] = (cost + more, chosen | {at: mix})
    if wanted not in best or capacity.sum() - best[wanted][0] < main.count:
        return None
    placements: list[Placement] = []
    for which, (shape, _) in enumerate(odd):
        taken = np.zeros_like(capacity)
        for at, mix in best[wanted][1].items():
            taken[at] = mix[which]
        placements += _placements(table, shape, taken)
        free = _less(free, shape.pod, taken)
    return placements + _placements(table, main, _tightest(places(free, main.pod, main_mask), main.count))


def pack_among(
    table: NodeTable,
    free: Columns,
    shapes: Sequence[PodShape],
    allowed: Sequence[Mask],
    others: Iterable[Placement] | None,
) -> list[Placement] | None:
    """For pods with pod affinity or anti-affinity. With `others` None, any neighbour may yet come."""
    if pack(table, free, shapes, allowed) is None:
        return None
    terms = {term for shape in shapes for term in shape.terms}
    domains = {t.topology: np.array([n.labels.get(t.topology) for n in table.nodes], object) for t in terms}
    present = {term: np.zeros(len(table.nodes), bool) for term in terms}  # nodes near a pod that it matches

    def around(topology: str, at: int) -> Mask:
        value = domains[topology][at]
        return np.asarray((domains[topology] == value) & (value is not None))

    for placement in others or ():
        for term in terms:
            at = table.index.get(placement.node or "")
            if at is not None and not present[term][at] and term.matches(placement.pod):
                present[term] |= around(term.topology, at)

    def attempt(first: Mask) -> list[Placement] | None:
        near, left = dict(present), free
        placements: list[Placement] = []
        for shape, mask in sorted(zip(shapes, allowed, strict=True), key=lambda pair: pair[1].sum()):
            for _ in range(shape.count):
                usable = mask if placements else mask & first
                for term in shape.terms:
                    if term.repels:
                        usable = usable & ~near[term]
                    elif near[term].any() or not (others is None or term.matches(shape.pod)):
                        usable = usable & near[term]
                    else:  # the first of a group that keeps together may go anywhere
                        usable = usable & np.not_equal(domains[term.topology], np.array(None))
                taken = _tightest(places(left, shape.pod, usable), 1)
                if not taken.any():
                    return None
                placements += _placements(table, shape, taken)
                left = _less(left, shape.pod, taken)
                for term in terms:
                    if term.matches(shape.pod):
                        near[term] = near[term] | around(term.topology, int(taken.argmax()))
        return placements

    together = next((term.topology for term in terms if not term.repels), None)
    starts = [np.ones(len(table.nodes), bool)]
    if together:
        starts = [domains[together] == value for value in sorted(set(domains[together]) - {None})]
    return next(filter(None, map(attempt, starts)), None)
