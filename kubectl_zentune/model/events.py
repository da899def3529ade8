"""What a backend tells the study loop. `job` is the name of one attempt at a trial."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from kubectl_zentune.model.budget import Spot
from kubectl_zentune.model.objective import SourceName
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.training import Draws, Updates

Reason = Literal[
    "slower", "budget", "oom-cpu", "oom-gpu", "shm", "nccl", "bad-flag", "read-only", "crashed", "no-metric",
    "not-finite", "less-work", "timeout", "image", "quota", "unschedulable", "rejected", "evicted",
    "interrupted", "memory-margin", "guard", "held-write", "changes-training",
]  # fmt: skip


@dataclass(frozen=True)
class Failure:
    reason: Reason
    message: str  # the log's or the cluster's own words
    hint: str = ""  # what to do, where the backend knows better than `reason` tells


class Reading(NamedTuple):
    """One number from a log, with what its line says about it. A tuple, since millions are made."""

    name: str
    value: float  # may be NaN or infinite
    step: int | None = None  # a progress bar's own count
    rank: int | None = None  # from a prefix such as `[rank3]:`
    elapsed: float | None = None  # and its own clock, which a saved log keeps


@dataclass(frozen=True)
class Waiting:
    """The trial has not started. `reason` is what to blame if it never does."""

    job: str
    message: str
    reason: Reason = "timeout"
    held: bool = False  # by a queue, a capacity check or an outage: the start timeout pauses

    @property
    def is_obstacle(self) -> bool:
        """Whether something is in the trial's way, as opposed to the usual steps of starting."""
        return self.held or self.reason != "timeout"


@dataclass(frozen=True)
class Started:
    """The training containers run."""

    job: str
    seconds_ago: float = 0.0  # above zero for an adopted trial
    ended_seconds_ago: float = 0.0  # above zero if it also ended while nobody followed it


@dataclass(frozen=True, slots=True)
class Sample:
    """One named measurement."""

    job: str
    replica: str  # as `Workload.replica_names` gives it; empty if it is of the whole trial
    at: float  # seconds since the trial started
    reading: Reading
    source: SourceName = "log"


@dataclass(frozen=True, slots=True)
class Progress:
    """How far training has come. The counts are totals since the trial started, over all its epochs."""

    job: str
    replica: str
    at: float
    source: SourceName
    steps: float  # the probe counts optimizer updates
    samples: float | None = None  # of the whole job, where they are counted
    total_steps: float | None = None  # of a whole run, where that is known
    epoch_steps: float | None = None  # of one pass over the data, where the log prints that
    counter: str = ""  # which of the log's counters this is; another one counts from zero
    is_training: bool = True  # False for a bar that nothing has yet shown to be the training's
    compiled_steps: float = 0.0  # those after the first that ran the compiler
    compile_seconds: float = 0.0  # 0 where the run's length is not known, so that they count as its pace


@dataclass(frozen=True)
class TimeSpent:
    """How one rank spent the seconds up to `at`."""

    job: str
    replica: str
    at: float
    rank: int
    seconds: float
    spots: Mapping[Spot, float]
    counts: Mapping[str, float]  # of those seconds
    facts: Mapping[str, float]  # as they stand
    is_startup: bool = False


@dataclass(frozen=True)
class Milestone:
    """The program has come through something that it does only now and then."""

    job: str
    replica: str
    at: float  # when that ended
    kind: Literal["evaluation", "checkpoint", "epoch"]
    seconds: float = 0.0  # how long it took, where that is known
    every: float | None = None  # for one that was brought forward: the steps between two in a real run
    is_printed: bool = False  # a line of the log told of it, and not the probe


@dataclass(frozen=True)
class Placed:
    """The labels that name the hardware of a pod's node."""

    job: str
    replica: str
    labels: dict[str, str]


@dataclass(frozen=True)
class Inspected:
    """The probe has seen the program's settings. A later one replaces an earlier."""

    job: str
    replica: str
    inspection: Inspection


@dataclass(frozen=True)
class Trained:
    """What the probe has seen of the training itself."""

    job: str
    seen: Updates | Draws


@dataclass(frozen=True)
class ProbeFailed:
    """The probe met an error of its own. The program goes on, but some of its figures may be missing."""

    job: str
    replica: str
    message: str  # the probe's module and line, and the exception


@dataclass(frozen=True)
class Held:
    """The fence held back a request that would have changed something."""

    job: str
    at: float
    method: str
    address: str
    is_retry: bool = False  # the program's main thread has sent the very same before


@dataclass(frozen=True)
class Resumed:
    """The log shows a resume from a checkpoint, so this run did less work than a fresh one."""

    job: str
    line: str


@dataclass(frozen=True)
class FileUsed:
    """The program created a file or folder on a volume, or restored its optimizer from one."""

    job: str
    how: str  # "created" or "restored"
    path: str


@dataclass(frozen=True)
class Ended:
    """The trial ended by itself. Its logs are on disk and all of its samples were sent."""

    job: str
    seconds: float  # the training container's run time
    failure: Failure | None = None
    peak_memory: int | None = None  # bytes, where the backend can tell
    clock_error: float = 0.0  # the standard error of `seconds`, however short the run


@dataclass(frozen=True)
class Gone:
    """The answer to `Backend.stop`: nothing of the trial runs, and its logs are closed."""

    job: str
    peak_memory: int | None = None


@dataclass(frozen=True)
class Broken:
    """The backend cannot go on with any trial, as when the disk is full or a right was withdrawn."""

    job: str
    error: Exception


Timed = Sample | Progress | Milestone | TimeSpent
FromProbe = Inspected | Trained | FileUsed | Held | ProbeFailed
Event = Waiting | Started | Timed | Placed | FromProbe | Resumed | Ended | Gone | Broken
Emit = Callable[[Event], None]
