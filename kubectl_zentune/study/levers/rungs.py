"""Knobs that move together, and the values of theirs that a run gives grounds for."""

import math
from dataclasses import dataclass
from functools import lru_cache

from kubectl_zentune.knobs.roles import role_of
from kubectl_zentune.model.budget import NOTABLE
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Knob, KnobRole, Params, Value
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.remedies import cost_of
from kubectl_zentune.search.model.priors import SPLITS
from kubectl_zentune.search.observations import LISTED_POINTS
from kubectl_zentune.search.search import knob_domain
from kubectl_zentune.study.levers.costs import Costs

SPARE_WORKERS = 3  # times the load: other fixes speed up the step, and an idle worker costs little
HALF_BUSY = 0.5  # of its threads' time; a job that uses less sleeps or waits, and has no use for more


@dataclass(frozen=True)
class Lever:
    """Its first knob leads: the size of a split, say, with the accumulation that goes with it."""

    knobs: tuple[Knob, ...]
    settings: list[Params]  # that the constraints allow. Empty where the profile cannot choose among them
    cost: str

    @property
    def name(self) -> str:
        return self.knobs[0].name

    @property
    def role(self) -> KnobRole:
        return role_of(self.knobs[0])

    @property
    def is_batch(self) -> bool:
        return self.role in ("micro-batch", "batch")

    def differs(self, one: Params, other: Params) -> bool:
        return any(one.get(knob.name) != other.get(knob.name) for knob in self.knobs)

    def rungs(self, seen: Costs, at: Params, present: Params, *, frees_cpu: bool) -> list[Params]:
        """What to try from the point `at`, best first. `frees_cpu` says that another change makes room."""
        own = at.get(self.name)
        if self.role == "workers":
            return self._workers(seen, own, is_own=own == present.get(self.name), frees_cpu=frees_cpu)
        if self.role == "resources" and self.cost == "input":  # a step at a time, since it has a price
            return self._above(own)[:1] if seen.is_throttled or seen.is_all_busy else []
        if seen.bound(self.cost) < NOTABLE:
            return []
        if self.role == "threads":
            return self._threads(seen, own)
        if self.is_batch and quantity(own or "") is not None:
            return self._above(own)[::-1]
        # A ladder ends with its fastest value, but numbers are listed by size and a switch has only two.
        values = [each[self.name] for each in self.settings]
        is_reversed = present.get(self.name) == values[-1]
        ladder = self.settings if is_reversed else self.settings[::-1]
        return ladder[: [each[self.name] for each in ladder].index(own)] if own in values else ladder

    def guesses(self, seen: Costs, at: Params, present: Params) -> list[Params]:
        """Only a trial tells whether workers or threads are in the way, or a batch outgrows a CPU's cache."""
        own, at_first = at.get(self.name), present.get(self.name)
        if self.role == "workers":
            return self._fewer_workers(seen, own) if own == at_first else []
        if seen.bound(self.cost) < NOTABLE:
            return []
        if self.is_batch and not seen.budget.counts.get("device"):
            return [each for each in self._below(own) if each in self._above(at_first)][-1:]
        return self._below(own)[:1] if self.role == "threads" and not seen.limit else []

    def _fewer_workers(self, seen: Costs, own: Value | None) -> list[Params]:
        """As many as leave the loop a core."""
        most = max((seen.limit or math.inf) - 1, 0)
        fewer = self._below(own) if _amount(own, 0) > most else []
        return [each for each in fewer if self._size(each) <= most][-1:] or fewer[:1]

    def _workers(self, seen: Costs, own: Value | None, *, is_own: bool, frees_cpu: bool) -> list[Params]:
        if seen.is_all_busy and not frees_cpu:  # more would have no core to run on, and each has an overhead
            return self._fewer_workers(seen, own) if is_own else []
        count = _amount(own, 0)
        wait = seen.bound("input") - (seen.bound("epoch-start") if count else 0.0)
        if wait < NOTABLE:
            return []
        waiting = min(wait / seen.budget.training, 1 - NOTABLE)
        needed = SPARE_WORKERS * (count or waiting) / (1 - waiting)
        more = self._above(own)
        enough = next((at for at, each in enumerate(more) if self._size(each) >= needed), len(more))
        return more[: enough + 1][::-1]

    def _threads(self, seen: Costs, own: Value | None) -> list[Params]:
        count, most = _amount(own, math.inf), max(seen.limit or math.inf, 1)
        if count > most or seen.is_throttled:
            return [each for each in self._below(own) if self._size(each) <= most][-1:]
        if own is None or seen.is_all_busy or (seen.cores or count) < HALF_BUSY * count:
            return []
        more = [each for each in self._above(own) if self._size(each) <= most]
        return more[-1:] if seen.limit else more[:1]

    def _size(self, setting: Params) -> float:
        return _amount(setting[self.name], 0)

    def _above(self, own: Value | None) -> list[Params]:
        return sorted((each for each in self.settings if self._size(each) > _amount(own, 0)), key=self._size)

    def _below(self, own: Value | None) -> list[Params]:
        fewer = (each for each in self.settings if self._size(each) < _amount(own, math.inf))
        return sorted(fewer, key=self._size)


def _amount(value: Value | None, unknown: float) -> float:
    amount = None if value is None else quantity(value)
    return unknown if amount is None else float(amount)


@lru_cache(maxsize=8)  # asked before each run
def levers_of(knobs: tuple[Knob, ...], constraints: tuple[str, ...], *, are_presets: bool) -> list[Lever]:
    """Presets list a knob's values toward the fastest. Of the user's own, only counts have a known order."""
    levers = []
    for group in _tied(knobs, constraints):
        domain = knob_domain(group, constraints)
        is_layout = any(meaning.role in SPLITS for meaning in domain.meanings.values())
        is_ordered = are_presets or (len(group) == 1 and role_of(group[0]) in ("workers", "threads"))
        is_listed = is_ordered and not is_layout and domain.size <= LISTED_POINTS
        settings = list(map(domain.params, domain.listed(LISTED_POINTS))) if is_listed else []
        levers.append(Lever(group, settings, cost_of(group[0])))
    return levers


def _tied(knobs: tuple[Knob, ...], constraints: tuple[str, ...]) -> list[tuple[Knob, ...]]:
    """Those that an equation binds move as one."""
    groups = [[knob] for knob in knobs]
    for constraint in (Constraint(text) for text in constraints if "==" in text):
        tied = [each for each in groups if constraint.names & {identifier(knob.name) for knob in each}]
        for each in tied[1:]:
            tied[0] += each
            groups.remove(each)
    return list(map(tuple, groups))
