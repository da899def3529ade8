"""What a study keeps of the earlier studies that it starts from, so that it outlives them."""

from __future__ import annotations

from dataclasses import dataclass, field

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Params


@dataclass(frozen=True)
class Rival:
    params: Params
    lead: float | None  # the winner's over it, in loss; None if it gave no value, as when it broke a guard


@dataclass(frozen=True)
class EarlierStudy:
    """Stored with a study, so a field's name and meaning are part of the format."""

    name: str
    created_at: float
    plan: Plan  # what it asked
    winner: Params  # the unchanged job's point, where nothing won
    is_finished: bool  # its search ended at its own limits, and not by a pause or a fault
    rivals: tuple[Rival, ...] = ()  # one of its search trials, and the unchanged job
    searched: int = 0  # its search trials
    machine: dict[str, str] = field(default_factory=dict)
    present: Params = field(default_factory=dict)  # the new job's own values at that study's knobs
    is_named: bool = False  # by --from
    may_stop: bool = True  # False once a resume has asked to search further
