"""What a study measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Direction = Literal["minimize", "maximize"]
Reduce = Literal["first", "last", "min", "max", "mean", "median", "steady"]
MetricKind = Literal["rate", "step-time", "run-time", "other"]
SourceName = Literal["probe", "log", "counter", "run-time", "hook"]  # `counter` is the log's step counter

DURATION = "duration"  # the training container's run time; it is not read from the log


@dataclass(frozen=True)
class Objective:
    name: str
    direction: Direction
    reduce: Reduce = "last"
    regex: str | None = None
    kind: MetricKind = "other"
    source: SourceName = "log"

    @property
    def is_duration(self) -> bool:
        return self.name == DURATION and self.regex is None and self.source != "hook"

    @property
    def is_speed(self) -> bool:
        """Whether better means faster, so that a ratio of two values is a speed-up."""
        return self.kind != "other" and (self.kind == "rate") == (self.direction == "maximize")

    def loss(self, value: float) -> float:
        """`value` on a scale where less is better."""
        return value if self.direction == "minimize" else -value


@dataclass(frozen=True)
class SeriesChoice:
    """The pod whose log is read, chosen when the job had `replicas` pods."""

    replica: str
    replicas: int
