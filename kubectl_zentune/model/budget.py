"""Where a run's time goes, and what is found there. Stored with each trial."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

PHASES = (
    "startup", "input", "forward", "backward", "optimizer", "communication", "evaluation", "checkpoint",
    "other",
)  # fmt: skip
Cause = Literal[
    "input", "cpu-limit", "startup", "evaluation", "checkpoint", "garbage-collection", "debugging", "padding",
    "host-sync", "straggler", "communication", "recompiling", "python",
]  # fmt: skip
NOTABLE = 0.05  # of a run; less is within what two runs of one job differ by


class Spot(NamedTuple):
    label: str  # a phase, or a cause that belongs to none
    call: str  # what the line calls or waits for, where that is known
    file: str | None  # the innermost place in the user's own code
    line: int | None


@dataclass(frozen=True)
class RankTime:
    rank: int
    time: dict[str, float]  # shares of its training, by phase
    batch_elements: float | None = None  # in a batch's first tensor
    busy: float | None = None  # the share in which its device had work
    gpu_memory: float | None = None  # on the fullest of its devices


@dataclass(frozen=True)
class Budget:
    """Shares are of the whole run, or of the time after start-up where the job's length is not known."""

    time: dict[str, float]  # by phase, as the mean of the ranks. They add up to 1
    # The largest first. They are the straggler's where there is one, since the others only wait for it.
    spots: list[tuple[Spot, float]] = field(default_factory=list)
    training: float = 1.0  # the share that is left after start-up, compiling, and what came only once
    counts: dict[str, float] = field(default_factory=dict)  # what the probe counted and saw in the window
    ranks: list[RankTime] = field(default_factory=list)
    straggler: tuple[int, float] | None = None  # its rank, and the share that even ranks would save

    def share(self, *labels: str) -> float:
        return sum(share for spot, share in self.spots if spot.label in labels)


@dataclass(frozen=True)
class Finding:
    cause: Cause
    share: float  # of the time, which it takes or wastes
    file: str | None = None
    line: int | None = None
    rank: int | None = None  # where one rank is the cause
    knobs: list[str] = field(default_factory=list)
    advice: str = ""
