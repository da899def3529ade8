"""What a study stores about itself, beside its trials. A field's name and meaning are part of the format."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, TypeVar, cast

from pydantic import TypeAdapter

from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.objective import SeriesChoice
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import workload_for

BackendName = Literal["kubernetes", "local"]
T = TypeVar("T")


@dataclass(frozen=True)
class Rival:
    params: Params
    lead: float | None  # the winner's over it, in loss; None if it gave no value, as when it broke a guard


@dataclass(frozen=True)
class EarlierStudy:
    """What a study keeps of one that it starts from, so that it outlives that one."""

    name: str
    created_at: float
    plan: Plan  # what it asked
    winner: Params  # the unchanged job's point, where nothing won
    is_finished: bool  # its search ended at its own limits, and not by a pause or a fault
    rivals: tuple[Rival, ...] = ()  # one of its search trials, and the unchanged job
    searched: int = 0  # its search trials
    machine: dict[str, str] = field(default_factory=dict)
    present: Params = field(default_factory=dict)  # the new job's own values at that study's knobs
    is_named: bool = False  # by --from
    may_stop: bool = True  # False once a resume has asked to search further


@dataclass(frozen=True)
class RunLocation:
    """Where the trials run. A resume or a clean-up acts only on the same server and namespace."""

    backend: BackendName = "kubernetes"
    server: str | None = None
    context: str | None = None
    namespace: str | None = None
    keep_trials: bool = False
    wait_resources: bool = False


@dataclass(frozen=True)
class Source:
    """The job that is tuned, kept whole so that a study outlives it."""

    manifest: Manifest
    references: list[Manifest] = field(default_factory=list)
    config_maps: list[Manifest] = field(default_factory=list)  # from its file, for the local backend
    file: str | None = None  # the first that was given; None for a live job
    more_files: list[str] = field(default_factory=list)
    given_config_maps: list[str] = field(default_factory=list)  # the names of those in its files

    @property
    def files(self) -> list[str]:
        """All that were given with `-f`."""
        return [self.file, *self.more_files] if self.file else self.more_files

    def workload(self) -> Workload:
        return workload_for(self.manifest, self.references)


@dataclass(frozen=True)
class StudyRecord:
    study_id: str
    created_at: float
    source: Source
    plan: Plan
    site: RunLocation = field(default_factory=RunLocation)
    hooks_file: str | None = None
    series: SeriesChoice | None = None
    inspection: Inspection | None = None  # what the probe saw in the baseline
    node_kinds: dict[str, dict[str, str]] = field(default_factory=dict)  # the baseline's labels, by pod set
    written: tuple[str, ...] = ()  # paths at which a trial's write could not be caught
    hidden: tuple[str, ...] | None = ()  # patterns of the job's checkpoints; None if it cannot do without
    gpu_peak: float | None = None  # the bytes that the baseline took on a GPU
    earlier: tuple[EarlierStudy, ...] = ()  # those that it starts from, the newest first
    search_ended_at: tuple[int | None, float | None] | None = None  # its limits on trials and seconds then
    verdict: Verdict | None = None  # set while no process works on the study and its work is done
    verdict_so_far: Verdict | None = None  # set while it is paused, so that `list` need not work it out


# Each is made on first use, since that takes a tenth of a dry run's time.
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def from_json(kind: type[T], data: object) -> T:
    return cast(T, _adapter(kind).validate_python(data))


def to_json(record: object) -> object:
    return _adapter(type(record)).dump_python(record, mode="json")
