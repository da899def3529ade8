"""The seam that hides where trials run."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from kubectl_zentune.model.events import Emit
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.workloads.base import Workload


@dataclass(frozen=True)
class TrialRun:
    """One attempt at a trial."""

    workload: Workload  # the finished trial manifest
    folder: Path  # exists, and holds no log of an earlier attempt
    objective: Objective | None  # its samples are never thinned; None means those of every speed
    read_samples: bool = True  # False for a container that does not train
    probe: Mapping[str, object] | None = None  # its settings; None if the trial does not carry it
    guarded: tuple[str, ...] = ()  # metrics, as guards write them, whose samples are never thinned either

    @property
    def job(self) -> str:
        return self.workload.name


def log_path(folder: Path, replica: str) -> Path:
    return folder / f"{replica}.log"


class Backend(ABC):
    """Runs the trials of one study. `start`, `adopt` and `stop` return at once; any thread may emit.

    A trial's events are: any number of `Waiting`, `Started`, samples, then at most one `Ended`, which may
    also come with no `Started`. The job stays until `stop`, so that its result can be stored first.
    """

    @abstractmethod
    def check(self, trial: Workload) -> list[str]:
        """Create nothing; raise if a trial like this one is certain not to run. Returns warnings."""

    @abstractmethod
    def start(self, run: TrialRun, emit: Emit) -> None: ...

    @abstractmethod
    def adopt(self, run: TrialRun, emit: Emit) -> None:
        """Follow a trial that a dead process began, from its first event; if it is gone, start it."""

    def still_runs(self, job: str) -> bool:
        """Whether a started trial is known to run right now. False means not known yet: ask again soon."""
        return True

    @abstractmethod
    def stop(self, job: str) -> None:
        """End the trial if it runs, remove it, and emit `Gone`."""

    @abstractmethod
    def clean(self, keep: Collection[str] = ()) -> list[str]:
        """Remove this study's jobs, except those named in `keep`. Returns their names."""

    @abstractmethod
    def close(self) -> None:
        """End the backend's threads and connections."""
