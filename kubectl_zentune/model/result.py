"""What a study found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.model.cost import Resources, Saving
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.objective import CLOCK_SOURCES
from kubectl_zentune.model.profile import Pace
from kubectl_zentune.model.space import Params
from kubectl_zentune.model.text import format_number
from kubectl_zentune.model.work import LINES, Lasting, LongRun, Readings, Timing

Role = Literal["baseline", "search", "confirm"]
State = Literal["running", "complete", "stopped", "failed"]
VerdictName = Literal["improved", "no-gain", "unconfirmed", "failed"]

CUT_OFF: frozenset[Reason] = frozenset({"interrupted", "budget"})  # a resumed study makes up for these
# The cluster or the user ended such a trial, so it says nothing about its parameters.
BLAMELESS: frozenset[Reason] = CUT_OFF | {"evicted", "image"}
MEMORY_FAULTS: frozenset[Reason] = frozenset({"oom-cpu", "oom-gpu", "shm", "memory-margin"})


@dataclass
class TrialRecord:
    """Stored with a study, so a field's name and meaning are part of the format."""

    number: int
    role: Role
    params: Params = field(default_factory=dict)  # empty for a run of the unchanged job
    repeats: int | None = None  # the search trial that a confirmation runs again; None is the baseline
    job: str = ""
    attempt: int = 0
    state: State = "running"
    value: float | None = None  # finite, and set only when complete
    reason: Reason | None = None
    message: str = ""
    hint: str = ""  # what to do about a failure, where the backend knew
    seconds: float = 0.0  # run time, over all attempts
    lost_seconds: float = 0.0  # the part of `seconds` that evicted attempts took
    estimate: float | None = None  # for a `slower` trial: its steady level so far, or a bound on its run time
    error: float | None = None  # the relative standard error of a steady level or a duration
    window: tuple[float, float] | None = None  # the measured span, in seconds since the start
    curve: list[tuple[float, float]] = field(default_factory=list)  # (seconds, value), thinned
    cut_short: bool = False  # ended by the study, so `seconds` is less than a full run
    started_at: float | None = None  # seconds since the epoch
    peak_memory: int | None = None
    last_step: int | None = None  # the highest step counter in its logs, where the objective is a speed
    diverged: bool = False  # its last loss was NaN or infinite
    resumed: bool = False  # its log shows a resume from a checkpoint
    metrics: dict[str, float] = field(default_factory=dict)  # its other measurements, where finite
    pace: Pace | None = None  # whatever the objective is
    startup_seconds: float | None = None  # until its first step of training
    projected_seconds: float | None = None  # a whole run, with its start-up, where its length is known
    timings: dict[str, Timing] = field(default_factory=dict)  # by source
    printed: float | None = None  # the log's own figure for a printed speed; the clock may overrule it
    step_size: float | None = 1.0  # the work in a step, against the baseline's; None if that cannot be told
    long_run: LongRun | None = None  # set on a confirmation that is to go on after its window
    lasting: Lasting | None = None
    milestones: list[str] = field(default_factory=list)  # the kinds that it came through
    quality: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # by name: (steps, value)
    skipped: dict[str, float] = field(default_factory=dict)  # by cause: the share of its later steps
    requested: Resources | None = None
    cpu_request: float | None = None  # cores, of its largest training container
    memory_limit: int | None = None
    memory_growth: float | None = None  # bytes a second
    machine: dict[str, str] = field(default_factory=dict)  # all that names its hardware
    hardware: str | None = None  # the GPU's model, or else the processor's
    ignored_knobs: list[str] = field(default_factory=list)  # the probe saw that they did not take effect
    guarded: dict[str, Readings] = field(default_factory=dict)  # by the metric's name in a guard
    guard_excess: float | None = None  # the most by which it broke a guard, as a share; below 0 if all hold

    @property
    def is_unchanged_job(self) -> bool:
        return self.role != "search" and self.repeats is None

    @property
    def is_memory_run(self) -> bool:
        """A second baseline, which goes on to a checkpoint to show the job's peak of memory."""
        return self.role == "baseline" and self.long_run is not None and self.long_run.awaits_checkpoint

    @property
    def is_first_baseline(self) -> bool:
        return self.role == "baseline" and not self.is_memory_run

    @property
    def timing(self) -> Timing | None:
        """By the best source that could tell the time."""
        timings = (self.timings.get(source) for source in (*CLOCK_SOURCES, LINES))
        return next((timing for timing in timings if timing and timing.step_seconds), None)

    @property
    def has_lasted(self) -> bool:
        return not self.cut_short or bool(self.lasting and self.lasting.is_enough)

    def ran_like(self, other: TrialRecord | None) -> bool:
        """Whether nothing shows that the two had different hardware."""
        return other is None or all(other.machine.get(key, own) == own for key, own in self.machine.items())

    @property
    def last_attempt_seconds(self) -> float:
        return self.seconds - self.lost_seconds

    @property
    def shown_value(self) -> str:
        if self.estimate is not None and self.window:
            return f"~{format_number(self.estimate)}"
        return "-" if self.value is None else format_number(self.value)


def reference_of(history: Sequence[TrialRecord]) -> TrialRecord | None:
    """The run that others are held against: the baseline, or without one the first to give a value."""
    complete = [record for record in history if record.state == "complete"]
    return min(complete, key=lambda record: (record.role != "baseline", record.number), default=None)


@dataclass(frozen=True)
class Estimate:
    value: float
    runs: int


@dataclass(frozen=True)
class Projection:
    """A whole job's time with its start-up, for the same work."""

    baseline_seconds: float
    best_seconds: float


@dataclass(frozen=True)
class Coverage:
    """What the winner was seen to do."""

    steps: int | None
    total_steps: int | None
    evaluation: bool
    checkpoint: bool


@dataclass(frozen=True)
class Quality:
    """A loss or an evaluation metric on both sides, after the same work."""

    name: str
    baseline: float
    best: float
    steps: int | None  # the baseline's
    parts: bool  # whether the two differ by more than noise


@dataclass(frozen=True)
class GuardResult:
    """What the winner's runs showed of one guard."""

    guard: str
    metric: str
    holds: bool | None  # None if it could not be checked
    baseline: float | None = None
    best: float | None = None
    steps: int | None = None  # the baseline's, at which both were read


@dataclass(frozen=True)
class Verdict:
    name: VerdictName
    baseline: Estimate | None = None
    best: Estimate | None = None
    params: Params = field(default_factory=dict)  # empty for `no-gain`
    speedup: float | None = None
    interval: tuple[float, float] | None = None
    note: str = ""  # one sentence for people, where the name alone does not say why
    saving: Saving | None = None  # in a study of cost
    projected: Projection | None = None
    coverage: Coverage | None = None
    qualities: list[Quality] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    guards: list[GuardResult] = field(default_factory=list)
