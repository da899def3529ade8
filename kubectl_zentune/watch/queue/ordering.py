"""One scheduling pass: which waiting studies start now."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from kubectl_zentune.capacity.amounts import total
from kubectl_zentune.capacity.demand import Demand, Placement
from kubectl_zentune.capacity.free import Free

# A study is ordered as if it had come earlier, by shares of this many seconds. So whatever comes this much
# later is always behind it, and none starves.
HEAD_START = 3600.0
_UNMEASURED = 0.5  # the share of the first study of a group whose trial time is only a guess
_PLENTIFUL = 0.25  # of one that needs none of the scarcest resource
_LONG = 0.25  # of the longest


@dataclass(frozen=True, slots=True)
class Work:
    """A study that waits or runs."""

    key: str
    namespace: str
    group: str  # of like jobs
    seconds: float  # the estimate of what is left
    measured: bool  # whether finished trials stand behind that estimate
    queued_at: float = 0.0
    demand: Demand | None = None  # None for a study that does not wait for capacity
    placements: Sequence[Placement] = ()  # what its trials hold now


@dataclass(frozen=True)
class Slots:
    in_all: int | None = None
    per_namespace: int | None = None


def choose(
    waiting: Sequence[Work], running: Sequence[Work], slots: Slots, free: Free | None = None
) -> list[Work]:
    """Takes the chosen studies' capacity from `free`, which is needed where any work has a demand."""
    open_slots = (slots.in_all or math.inf) - len(running)
    if open_slots <= 0 or not waiting:
        return []
    busy = Counter(work.namespace for work in running)
    backfill = _Backfill(free, running) if free else None
    chosen: list[Work] = []
    for work in _ranked(waiting, running, free):
        if len(chosen) >= open_slots:
            break
        has_slot = busy[work.namespace] < (slots.per_namespace or math.inf)
        if has_slot and (backfill is None or backfill.admits(work)):
            busy[work.namespace] += 1
            chosen.append(work)
    return chosen


def _ranked(waiting: Sequence[Work], running: Sequence[Work], free: Free | None) -> list[Work]:
    longest = max(work.seconds for work in waiting) or 1.0
    scarce = _scarcest(waiting, free) if free else None
    probed = {work.group for work in running}
    turns = []
    for work in sorted(waiting, key=lambda work: work.queued_at):
        share = _LONG * work.seconds / longest
        if not work.measured and work.group not in probed:  # one study is enough to measure a group
            probed.add(work.group)
            share += _UNMEASURED
        if scarce and not (work.demand and work.demand.totals.get(scarce)):
            share += _PLENTIFUL
        turns.append((work.queued_at - HEAD_START * share, work))
    return [work for _, work in sorted(turns, key=lambda turn: turn[0])]


def _scarcest(waiting: Sequence[Work], free: Free) -> str | None:
    """The resource that the queue overdraws the most; None if there is enough of each."""
    wanted = total(work.demand.totals for work in waiting if work.demand)
    supply = {}
    for name, want in wanted.items():
        have = free.amount(name)
        if have is not None:
            supply[name] = have / want
    return min((name for name in supply if supply[name] < 1), key=supply.__getitem__, default=None)


class _Backfill:
    """Reserves for the first study that does not fit. Others may pass it only if they do not delay it."""

    def __init__(self, free: Free, running: Sequence[Work]) -> None:
        self._free = free
        self._spare: Free | None = None  # what the kept capacity leaves over
        self._kept_from = math.inf
        self._leaving = [(work.seconds, work.placements) for work in running if work.placements]
        self._too_large: set[tuple[Hashable, bool]] = set()
        self._after_ours: Free | None = None
        for work in running:  # between two trials, a study's capacity only looks free
            if not work.placements:
                self.admits(work)

    def admits(self, work: Work) -> bool:
        if work.demand is None:
            return True
        ends_in_time = work.measured and work.seconds <= self._kept_from
        source = self._free if self._spare is None or ends_in_time else self._spare
        case = (work.demand.key, source is self._free)
        if case in self._too_large:
            return False
        placements = source.fit(work.demand)
        if placements is None:
            self._too_large.add(case)
            if self._spare is None:
                self._reserve_for(work.demand)
            return False
        self._free.take(placements)
        if self._spare:
            self._spare.take(placements)
        self._leaving.append((work.seconds, placements))
        return True

    def _reserve_for(self, demand: Demand) -> None:
        """Nothing is kept for one that other people's pods block: nobody knows when those will end."""
        if self._after_ours is None:
            self._after_ours = self._free.copy()
            self._after_ours.give_back(
                placement for _, placements in self._leaving for placement in placements
            )
        if not self._after_ours.holds(demand):
            return
        then = self._free.copy()
        for seconds, placements in sorted(self._leaving, key=lambda pair: pair[0]):
            then.give_back(placements)
            kept = then.fit(demand)
            if kept is not None:
                then.take(kept)
                then.limit_to(self._free)
                self._spare, self._kept_from = then, seconds
                return
