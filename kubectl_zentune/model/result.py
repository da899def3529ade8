"""What a study found."""

from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.model.cost import Saving
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.training import SameTraining

VerdictName = Literal["improved", "no-gain", "unconfirmed", "failed"]
Lack = Literal["runs", "budget", "long-run"]  # what a resume can give to an unconfirmed study

CautionCode = Literal[
    "fell", "other-hardware", "learns-otherwise", "no-guard", "guard-noisy", "guard-early", "guard-broken",
    "clock-decided", "other-work", "untitled-bar", "length-unknown", "end-unchecked", "not-seen",
    "pace-unsettled", "baseline-shorter", "memory-grows", "less-memory", "short-search", "needs-patches",
    "same-steps", "held-writes", "changes-training", "plan", "other",
]  # fmt: skip


@dataclass(frozen=True)
class Caution:
    """Something to know before adopting a winner. People read the text, and code the code."""

    code: CautionCode
    text: str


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
    lacks: Lack | None = None
    saving: Saving | None = None  # in a study of cost
    projected: Projection | None = None
    coverage: Coverage | None = None
    same_training: SameTraining | None = None
    qualities: list[Quality] = field(default_factory=list)
    cautions: list[Caution] = field(default_factory=list)
    guards: list[GuardResult] = field(default_factory=list)
