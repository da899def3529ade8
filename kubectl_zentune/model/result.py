"""What a study found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.profile import Pace
from kubectl_zentune.model.space import Params
from kubectl_zentune.model.text import format_number
from kubectl_zentune.model.work import Timing

Role = Literal["baseline", "search", "confirm"]
State = Literal["running", "complete", "stopped", "failed"]
VerdictName = Literal["improved", "no-gain", "unconfirmed", "failed"]

CUT_OFF: frozenset[Reason] = frozenset({"interrupted", "budget"})  # a resumed study makes up for these
# The cluster or the user ended such a trial, so it says nothing about its parameters.
BLAMELESS: frozenset[Reason] = CUT_OFF | {"evicted", "image"}
MEMORY_FAULTS: frozenset[Reason] = frozenset({"oom-cpu", "oom-gpu", "shm"})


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
    hardware: str | None = None  # the GPU's model, or else the processor's
    ignored_knobs: list[str] = field(default_factory=list)  # the probe saw that they did not take effect

    @property
    def is_unchanged_job(self) -> bool:
        return self.role != "search" and self.repeats is None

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
class Verdict:
    name: VerdictName
    baseline: Estimate | None = None
    best: Estimate | None = None
    params: Params = field(default_factory=dict)  # empty for `no-gain`
    speedup: float | None = None
    interval: tuple[float, float] | None = None
    note: str = ""  # one sentence for people, where the name alone does not say why
