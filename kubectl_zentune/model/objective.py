"""What a study measures."""

from dataclasses import dataclass
from typing import Literal

Direction = Literal["minimize", "maximize"]
Reduce = Literal["first", "last", "min", "max", "mean", "median", "steady"]
MetricKind = Literal["rate", "step-time", "run-time", "other"]
SourceName = Literal["probe", "log", "counter", "run-time", "hook"]  # `counter` is the log's step counter

DURATION = "duration"  # the training container's run time; it is not read from the log
PACE = "pace"  # training work per second, by the clock
CLOCK_SOURCES: tuple[SourceName, ...] = ("probe", "counter")  # of `pace`, the better first


@dataclass(frozen=True)
class Objective:
    name: str
    direction: Direction
    reduce: Reduce = "last"
    regex: str | None = None
    kind: MetricKind = "other"
    source: SourceName = "log"
    unit: Literal["samples/s", "steps/s"] | None = None  # of `pace`

    @property
    def is_pace(self) -> bool:
        return self.source in CLOCK_SOURCES

    @property
    def may_be_pace(self) -> bool:
        """`pace` was named, and the first run has yet to show whether the log has such a metric."""
        asked = (self.name, self.direction, self.reduce, self.regex, self.source)
        return asked == (PACE, "maximize", "steady", None, "log")

    @property
    def is_steady_speed(self) -> bool:
        return self.is_speed and self.reduce == "steady" and self.kind != "run-time"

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
