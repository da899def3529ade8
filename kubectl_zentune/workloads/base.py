"""The seam that hides a job's kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting
from kubectl_zentune.model.manifests import copied, dig
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.model.pods import Manifest, PodSet, Reference, Resource
from kubectl_zentune.model.program import ProgramView
from kubectl_zentune.model.trial import SafetyNotes, TrialIdentity


@dataclass(frozen=True)
class JobState:
    phase: Literal["active", "suspended", "succeeded", "failed"]
    message: str = ""

    @classmethod
    def of(cls, manifest: Manifest, *, success: str, is_suspended: bool) -> JobState:
        """`success` is the kind's name for the condition of a job that ended well."""
        conditions = dig(manifest, "status", "conditions") or []
        holding = {
            each.get("type"): each.get("message") or "" for each in conditions if each.get("status") == "True"
        }
        if "Failed" in holding:  # an elastic job can have both
            return cls("failed", holding["Failed"])
        if success in holding:
            return cls("succeeded", holding[success])
        return cls("suspended", holding.get("Suspended", "")) if is_suspended else cls("active")


@dataclass(frozen=True)
class Replica:
    """One training pod, as the local backend runs it."""

    name: str
    pod_set: PodSet
    operator_env: Mapping[str, str]  # applied after the container's own variables


class IsolatedTrial(NamedTuple):
    manifest: Manifest
    notes: SafetyNotes


class Workload(ABC):
    """A job's manifest and the objects that it refers to. No public method changes either."""

    resource: ClassVar[Resource]

    def __init__(self, manifest: Manifest, references: Sequence[Manifest] = ()) -> None:
        self.manifest = manifest
        self.references = list(references)

    @property
    def metadata(self) -> Manifest:
        return self.manifest.get("metadata") or {}

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or self.metadata.get("generateName") or "job").rstrip("-")

    def with_manifest(self, manifest: Manifest) -> Self:
        return type(self)(manifest, self.references)

    def replica_containers(self) -> dict[str, str]:
        """The name of each replica's training container, in rank order."""
        names = [each.container for each in self.pod_sets() if each.container for _ in range(each.replicas)]
        return dict(zip(self.replica_names(), names, strict=True))

    def with_settings(self, settings: Sequence[Setting], program: str | None = None) -> Self:
        """The job with each setting in effect on every replica, and nothing else changed."""
        job = self.with_manifest(copied(self.manifest))
        # The size goes first, so that the counts that follow it never undo a knob.
        for setting in sorted(settings, key=lambda each: each.kind != "field"):
            job = job.with_manifest(job._with_setting(setting, program))
        return job

    def as_trial(self, identity: TrialIdentity, protection: Protection, program: str | None = None) -> Self:
        """The last step in building a trial: its identity, and the edits that keep it from doing harm."""
        return self.with_manifest(self._trial(identity, protection, program).manifest)

    def safety_notes(self, protection: Protection, program: str | None = None) -> SafetyNotes:
        """What `as_trial` does to this job. Raises InputError where it would refuse."""
        return self._trial(self.sample_identity(), protection, program).notes

    def sample_identity(self) -> TrialIdentity:
        """For a trial that is only looked at."""
        return TrialIdentity(self.trial_name("trial", "", 0), self.name, None, "", 0, {})

    def details(self) -> list[str]:
        """For the plan: what else decides how the job runs."""
        return []

    def cautions(self) -> list[str]:
        """Where a trial or an edit rests on a guess, or may differ from the source."""
        return []

    def check_served(self, served: Manifest) -> None:  # noqa: B027 (most kinds have nothing to check)
        """Raise InputError if the server's copy of this trial, or of a needed object, is not as planned."""

    @abstractmethod
    def wanted_references(self) -> list[Reference]:
        """What must be fetched before the other methods are used: a runtime, a Kueue Workload, a CRD."""

    @abstractmethod
    def validate(self) -> None:
        """Raise InputError unless a trial could be made and run from this manifest."""

    @abstractmethod
    def clone(self) -> Self:
        """The job as its author wrote it: no status, server fields, owners, GitOps or admission state."""

    @abstractmethod
    def locate(self, kind: KnobKind, target: str, program: str | None = None) -> list[KnobLocation]:
        """Where a knob lands in each pod set. Raises InputError if it could not take effect."""

    @abstractmethod
    def _with_setting(self, setting: Setting, program: str | None) -> Manifest:
        """One step of `with_settings`. This job is a copy, so its manifest may be changed."""

    @abstractmethod
    def trial_name(self, study: str, study_id: str, number: int, attempt: int = 0) -> str:
        """A name that fits this job's limits and differs for each study id, number and attempt."""

    @abstractmethod
    def _trial(self, identity: TrialIdentity, protection: Protection, program: str | None) -> IsolatedTrial:
        """For `as_trial` and `safety_notes`, so that the plan tells what a trial really gets."""

    @abstractmethod
    def as_export(self) -> Manifest:
        """The job with a `generateName`, ready for `kubectl create`."""

    @abstractmethod
    def pod_sets(self) -> list[PodSet]:
        """All pods that the job makes, with the training sets in rank order."""

    @abstractmethod
    def replica_names(self) -> list[str]:
        """The training pods in rank order: `master-0`, `worker-0`, ..."""

    @abstractmethod
    def replica_of(self, pod: Manifest) -> str | None:
        """Which of `replica_names` a pod of this job is; None for a pod that does not train."""

    @abstractmethod
    def pod_selector(self) -> str:
        """A label selector for all pods of this job, from the labels that its controller sets."""

    @abstractmethod
    def is_finished(self, succeeded: frozenset[str]) -> bool:
        """Whether training is over once these replicas' training containers have exited with 0."""

    @abstractmethod
    def state(self) -> JobState:
        """What the manifest's `spec` and `status` say. Needs no references."""

    @abstractmethod
    def queue(self) -> str | None:
        """The Kueue queue that admits this job."""

    @abstractmethod
    def needed_objects(self) -> list[Reference]:
        """The ConfigMaps, Secrets, claims and service accounts without which its pods cannot start."""

    @abstractmethod
    def local_replicas(self, port: int) -> list[Replica]:
        """The training pods with the variables that the operator would set, meeting on loopback at `port`."""

    @abstractmethod
    def program_view(self, program: str | None = None) -> ProgramView:
        """What all training pod sets have in common. Never raises for a command that cannot be read."""
