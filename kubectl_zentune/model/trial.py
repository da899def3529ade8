"""A trial in three parts: what was ordered, what was measured, and what was ruled. Stored with its study."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from kubectl_zentune.model.budget import Budget
from kubectl_zentune.model.cost import Resources
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.profile import Pace
from kubectl_zentune.model.training import Draws, Updates
from kubectl_zentune.model.units import format_number
from kubectl_zentune.model.work import Lasting, Timing

Role = Literal["baseline", "search", "confirm"]
State = Literal["running", "complete", "stopped", "failed"]
Points = tuple[tuple[float, float | None], ...]  # (steps, value); None for NaN or infinity

CUT_OFF: frozenset[Reason] = frozenset({"interrupted", "budget"})  # a resumed study makes up for these
# The cluster or the user ended such a trial, so it says nothing about its parameters.
BLAMELESS: frozenset[Reason] = CUT_OFF | {"evicted", "image"}
MEMORY_FAULTS: frozenset[Reason] = frozenset({"oom-cpu", "oom-gpu", "shm", "memory-margin"})


@dataclass(frozen=True)
class Goal:
    """How far a run goes on once its speed is known. Seconds count from its first step."""

    metrics: dict[str, float] = field(default_factory=dict)  # the baseline's steps at which to give each
    least_seconds: float = 0.0
    most_seconds: float | None = None  # set for a long run, which then waits no longer for what follows
    steps: float = 0.0
    checkpoint: bool = False
    bring_forward_at: int | None = None  # the step at which the probe asks for an evaluation, then a save

    @property
    def is_long(self) -> bool:
        return self.most_seconds is not None


@dataclass(frozen=True)
class Order:
    role: Role
    params: Params = field(default_factory=dict)  # empty for a run of the unchanged job
    # The trial that a confirmation runs again. A winner that goes on as its long run has its own number.
    repeats: int | None = None
    goal: Goal = field(default_factory=Goal)
    trims: int | None = None  # the search trial that a confirmation runs with a change taken back
    requested: Resources | None = None
    cpu_request: float | None = None  # cores, of its largest training container
    cpu_limit: float | None = None
    memory_limit: int | None = None


@dataclass(frozen=True)
class HeldWrite:
    method: str
    address: str  # with no query or credential
    count: int


@dataclass(frozen=True)
class Measured:
    """Of a trial's last attempt. None of it says whether the trial counts."""

    seconds: float = 0.0
    cut_short: bool = False  # the study ended it, so `seconds` is less than a whole run's
    value: float | None = None  # the objective's; finite
    error: float | None = None  # the relative standard error of `value`
    window: tuple[float, float] | None = None  # the span that gave a steady value, in seconds since the start
    curve: list[tuple[float, float]] = field(default_factory=list)  # the objective by seconds, thinned
    printed: float | None = None  # the log's own figure, where the objective is a printed speed
    step_size: float | None = 1.0  # the work in a step, against the baseline's; None if that cannot be told
    timings: dict[str, Timing] = field(default_factory=dict)  # by source, the better first
    pace: Pace | None = None  # whatever the objective is
    startup_seconds: float | None = None  # until its first step of training
    projected_seconds: float | None = None  # a whole run, with its start-up, where its length is known
    budget: Budget | None = None  # where its time goes, once it has ended
    lasting: Lasting | None = None
    steps: float = 0.0  # by the count that places `curves`; 0 if nothing counted them
    curves: dict[str, Points] = field(default_factory=dict)  # losses, evaluations and guarded metrics
    metrics: dict[str, float] = field(default_factory=dict)  # the last value of each other name
    gauges: dict[str, float] = field(default_factory=dict)  # those that no log can have printed
    milestones: list[str] = field(default_factory=list)  # the kinds that it came through
    skipped: dict[str, float] = field(default_factory=dict)  # by cause: the share of its later steps
    diverged: bool = False  # its loss or gradient norm stayed NaN or infinite
    resumed: bool = False  # its log shows a resume from a checkpoint
    updates: list[Updates] = field(default_factory=list)  # of each rank
    draws: Draws | None = None
    memory_growth: float | None = None  # bytes a second
    machine: dict[str, str] = field(default_factory=dict)  # all that names its hardware
    ignored_knobs: list[str] = field(default_factory=list)  # the probe saw that they did not take effect
    held_writes: list[HeldWrite] = field(default_factory=list)

    @property
    def timing(self) -> Timing | None:
        """By the best source that could tell the time."""
        return next((timing for timing in self.timings.values() if timing.step_seconds), None)

    @property
    def short_seconds(self) -> float:
        """What it would have taken, had it not gone on as a long run."""
        return self.window[1] if self.lasting and self.window and self.cut_short else self.seconds

    @property
    def peak_memory(self) -> int | None:
        return int(self.gauges.get("peak_memory", 0)) or None

    @property
    def has_lasted(self) -> bool:
        return not self.cut_short or bool(self.lasting and self.lasting.is_enough)


@dataclass(frozen=True)
class Ruling:
    state: State = "running"
    reason: Reason | None = None
    message: str = ""
    hint: str = ""  # what to do about a failure, where `reason` does not tell

    @classmethod
    def of(cls, failure: Failure) -> Ruling:
        return cls("failed", failure.reason, failure.message, failure.hint)


@dataclass(frozen=True)
class TrialRecord:
    number: int
    order: Order
    measured: Measured = field(default_factory=Measured)
    ruling: Ruling = Ruling()
    job: str = ""
    attempt: int = 0
    crashes: int = 0  # of its earlier attempts
    lost_seconds: float = 0.0  # that those took
    started_at: float | None = None  # seconds since the epoch

    @property
    def role(self) -> Role:
        return self.order.role

    @property
    def params(self) -> Params:
        return self.order.params

    @property
    def state(self) -> State:
        return self.ruling.state

    @property
    def reason(self) -> Reason | None:
        return self.ruling.reason

    @property
    def message(self) -> str:
        return self.ruling.message

    @property
    def value(self) -> float | None:
        """What was measured, if the trial is complete."""
        return self.measured.value if self.state == "complete" else None

    @property
    def seconds(self) -> float:
        """What all its attempts cost."""
        return self.lost_seconds + self.measured.seconds

    @property
    def is_unchanged_job(self) -> bool:
        return not self.is_candidate and self.order.repeats is None

    @property
    def is_candidate(self) -> bool:
        """Whether it tries new settings, which may win."""
        return self.role == "search" or self.order.trims is not None

    @property
    def goes_on(self) -> bool:
        """Whether its window chose it, and the rest of it is its first fresh run."""
        return self.order.repeats == self.number

    @property
    def is_first_baseline(self) -> bool:
        """A second one goes on to a checkpoint, to show the job's peak of memory."""
        return self.role == "baseline" and not self.order.goal.checkpoint

    @property
    def is_ranked(self) -> bool:
        """Whether its value is true of its settings, though it may have been stopped or broken a guard."""
        return self.state == "complete" or self.reason in ("slower", "guard")

    @property
    def ranked_value(self) -> float | None:
        return self.measured.value if self.is_ranked else None

    @property
    def shown_value(self) -> str:
        if self.ranked_value is None:
            return "-"
        return ("" if self.state == "complete" else "~") + format_number(self.ranked_value)


class Standing(NamedTuple):
    """A baseline or a search trial as the search sees it, with the latest ruling on it."""

    trial: TrialRecord
    loss: float | None  # less is better. For a run that was cut off with no value, the least that it can be


def reference_of(history: Iterable[TrialRecord]) -> TrialRecord | None:
    """The run that others are held against: the baseline, or without one the first to give a value."""
    complete = (record for record in history if record.state == "complete")
    return min(complete, key=lambda record: (record.role != "baseline", record.number), default=None)


def has_ratios(objective: Objective | None, history: Iterable[TrialRecord]) -> bool:
    """Whether two values give a speed-up, so that a loss is the logarithm of a time."""
    values = (record.ranked_value for record in history)
    return bool(objective and objective.is_speed) and all(value is None or value > 0 for value in values)
