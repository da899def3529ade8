"""What a study keeps of the earlier studies that it starts from, so that it outlives them."""

from __future__ import annotations

from dataclasses import dataclass, field

from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Params


@dataclass(frozen=True)
class TriedPoint:
    """All runs of one point. The unchanged job's point lacks the knobs whose values are not known."""

    params: Params
    losses: tuple[float, ...] = ()  # one a run; less is better, and a speed's is the logarithm of time
    is_bound: bool = False  # it was stopped as slower, so its loss is at least this
    failure: Reason | None = None  # why it has no loss
    guard_excess: float | None = None  # by how much it broke a guard
    peak_memory: float | None = None  # a GPU's, or else a pod's


@dataclass(frozen=True)
class EarlierStudy:
    """Stored with a study, so a field's name and meaning are part of the format."""

    name: str
    created_at: float
    plan: Plan
    points: tuple[TriedPoint, ...]
    winner: Params  # the unchanged job's point, where nothing won
    is_finished: bool  # its search ended at its own limits, and not by a pause or a fault
    machine: dict[str, str] = field(default_factory=dict)
    present: Params = field(default_factory=dict)  # the new job's own values at that study's knobs
    is_named: bool = False  # by --from
    may_stop: bool = True  # False once a resume has asked to search further
