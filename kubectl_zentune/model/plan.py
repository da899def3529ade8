"""Everything that is decided before a study's first trial."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from kubectl_zentune.model.cost import Cheapest
from kubectl_zentune.model.knob import Knob, Params, format_params
from kubectl_zentune.model.objective import Objective

SamplerName = Literal["auto", "tpe", "random", "grid"]
Allowance = Literal["batch", "precision", "resources"]  # what presets may change only when asked
CHANGES_MATHS = ("batch", "precision")


@dataclass(frozen=True)
class PriorityClasses:
    """The cluster's classes, each with its value. None where they could not be read."""

    pods: dict[str, int] | None = None
    kueue: dict[str, int] | None = None  # its WorkloadPriorityClasses
    default: int = 0  # the value of a pod that names no class


@dataclass(frozen=True)
class Protection:
    """The user's changes to the way in which trials are kept from doing harm."""

    scratch: tuple[str, ...] = ()  # paths that get an empty folder
    writable: tuple[str, ...] = ()  # persistent volumes that trials may write to
    allow_writes: tuple[str, ...] = ()  # hosts to which trials may send any request
    priority_class: str | None = None
    classes: PriorityClasses = PriorityClasses()  # no setting: read when a study starts or resumes

    @property
    def has_fence(self) -> bool:
        return "*" not in self.allow_writes


@dataclass(frozen=True)
class Presets:
    """How presets came by a plan's knobs."""

    saw_baseline: bool = False  # until then they rest on the manifest alone
    own_constraints: tuple[str, ...] = ()  # the user's, which stay when the knobs are picked again
    chose_program: bool = False  # `Plan.program` is their choice, and not the user's
    notes: tuple[str, ...] = ()  # what was left out, and why
    cautions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """Stored with a study, so a field's name and meaning are part of the format."""

    knobs: tuple[Knob, ...] = ()  # may be empty when a job_converter suggests the parameters
    objective: Objective | None = None  # None until the baseline decides
    constraints: tuple[str, ...] = ()
    present: Params = field(default_factory=dict)  # the job's own values where known; may lie outside a space
    default_params: Params = field(default_factory=dict)  # the first point to try
    program: str | None = None
    patches: tuple[dict[str, Any], ...] = ()
    protection: Protection = Protection()
    open_ended: bool = False  # trials have parameters and edits that no knob describes
    step_work_varies: bool = False  # a knob changes the work in a step, so steps do not compare
    devices_vary: bool = False
    cheapest: Cheapest | None = None  # None where speed alone is the aim
    probe: bool = False  # whether trials carry it
    presets: Presets | None = None  # None where the user named the knobs
    allow: tuple[Allowance, ...] = ()
    guards: tuple[str, ...] = ()

    sampler: SamplerName = "auto"
    seed: int = 0
    n_trials: int | None = None  # None: a default that depends on the objective, and fewer once settled
    default_trials: int = 30  # that default, where trials end early
    allow_repeats: bool = False  # the Python API runs `n_trials` trials even in a smaller space
    budget: float | None = None
    parallel: int = 1
    baseline: bool = True
    early_stop: bool = True
    confirm: int = 3
    min_window: float = 0.0
    timeout_per_trial: float = 86400.0
    start_timeout: float = 1800.0

    @property
    def points(self) -> float:
        """How many the knobs span, whatever the constraints say."""
        return math.inf if self.open_ended else math.prod(knob.space.size or math.inf for knob in self.knobs)

    def shown(self, params: Params) -> str:
        """Without the presets' knobs that stay as the job has them."""
        kept = self.present.items() if self.presets else ()
        return format_params({name: value for name, value in params.items() if (name, value) not in kept})

    @property
    def is_scored_outside(self) -> bool:
        """Whether the user's own code gives each trial its value."""
        return self.objective is not None and self.objective.source == "hook"

    @property
    def trial_limit(self) -> int:
        if self.n_trials is not None:
            return self.n_trials
        return self.default_trials if self.objective is None or self.objective.reduce == "steady" else 10
