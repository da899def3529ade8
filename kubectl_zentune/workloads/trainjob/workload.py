"""Kubeflow Trainer's TrainJob."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

from kubectl_zentune.isolation.pod_labels import service_references
from kubectl_zentune.knobs.program_view import common_view
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting
from kubectl_zentune.model.manifests import dig
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.model.pods import Manifest, PodSet, Reference, Resource
from kubectl_zentune.model.program import ProgramView
from kubectl_zentune.model.trial import TrialIdentity
from kubectl_zentune.pods import metadata
from kubectl_zentune.pods.references import config_map_references, needed_by
from kubectl_zentune.pods.validation import check_api_version
from kubectl_zentune.workloads.base import IsolatedTrial, JobState, Replica, Workload
from kubectl_zentune.workloads.trainjob import trial
from kubectl_zentune.workloads.trainjob.knobs import TrainJobKnobs, editor_for
from kubectl_zentune.workloads.trainjob.ml_policy import check_runnable, operator_env
from kubectl_zentune.workloads.trainjob.overrides import merged
from kubectl_zentune.workloads.trainjob.resolved import ResolvedTrainJob
from kubectl_zentune.workloads.trainjob.runtime import snapshot_references
from kubectl_zentune.workloads.trainjob.versions import API_VERSION, SCHEMA

_INDEX = "batch.kubernetes.io/job-completion-index"


class TrainJobWorkload(Workload):
    resource = Resource(API_VERSION, "TrainJob", "trainjobs")

    @cached_property
    def view(self) -> ResolvedTrainJob:
        return ResolvedTrainJob(self.manifest, self.references)

    def wanted_references(self) -> list[Reference]:
        view = self.view
        return [
            view.runtime.reference,
            Reference(SCHEMA, required=False),
            *snapshot_references(self.manifest),
            *config_map_references(job.pod for job in view.jobs),
            *service_references(job.template for job in view.jobs),
        ]

    def validate(self) -> None:
        check_api_version(self.manifest, self.resource)
        check_runnable(self.view)

    def check_served(self, served: Manifest) -> None:
        view = self.view
        if served.get("kind") == view.runtime.reference.resource.kind:
            view.runtime.check_same(served)
        field = view.release.field
        if (
            served.get("kind") == self.resource.kind
            and view.spec.get(field)
            and not dig(served, "spec", field)
        ):
            raise InputError(
                f"This cluster's Trainer drops spec.{field}, without which a trial is not protected.",
                "Its version could not be told. Check that `kubectl explain trainjob.spec` works for you.",
            )

    def details(self) -> list[str]:
        view = self.view
        parts = [f"{view.policy or 'no'} ML policy", f"the API of Trainer {view.release.name}"]
        return [f"{view.runtime}: " + ", ".join(parts + [f"gang scheduled by {view.gang}"] * bool(view.gang))]

    def cautions(self) -> list[str]:
        view, runtime, found = self.view, self.view.runtime, []
        if runtime.origin == "assumed":
            found.append(
                f"The {runtime} is not in the file, and no cluster gave it. "
                "It is taken to be Kubeflow's stock one, with no command, resources or volumes."
            )
        elif runtime.origin == "missing":
            found.append(f"The {runtime} could not be read, so only the job's own fields were looked at.")
        elif runtime.differs_from_snapshot(self.manifest, self.references):
            found.append(f"The {runtime} has changed since the job was created. Trials use it as it is now.")
        if view.policy == "torch" and runtime.origin == "found" and view.spec.get("trainer") is None:
            found.append(
                "The job has no spec.trainer, so Trainer does not tell its pods where to meet. "
                "Trials and the tuned job have one, and so they get the PET_* variables."
            )
        retained = trial.own_claims(view, only_retained=True)
        if retained:
            found.append(f"The runtime retains claims, so each trial leaves behind: {', '.join(retained)}.")
        return found

    def clone(self) -> Self:
        return self.with_manifest(trial.cloned(self.view))

    def locate(self, kind: KnobKind, target: str, program: str | None = None) -> list[KnobLocation]:
        return [TrainJobKnobs(self.view, program).locate(kind, target)]

    def _with_setting(self, setting: Setting, program: str | None) -> Manifest:
        return TrainJobKnobs(self.view, program).with_setting(setting)

    def trial_name(self, study: str, study_id: str, number: int, attempt: int = 0) -> str:
        return metadata.trial_name(study, study_id, number, attempt, trial.name_limit(self.view))

    def _trial(self, identity: TrialIdentity, protection: Protection, program: str | None) -> IsolatedTrial:
        return trial.trial_of(self.view, identity, protection, program)

    def as_export(self) -> Manifest:
        return trial.exported(self.view, self.name)

    def pod_sets(self) -> list[PodSet]:
        return self.view.pod_sets()

    def replica_names(self) -> list[str]:
        return [f"{pod_set.name}-{index}" for pod_set, index in self._replicas()]

    def _replicas(self) -> Iterator[tuple[PodSet, int]]:
        return ((each, index) for each in self.pod_sets() if each.container for index in range(each.replicas))

    def replica_of(self, pod: Manifest) -> str | None:
        marks = (dig(pod, "metadata", "annotations") or {}) | (dig(pod, "metadata", "labels") or {})
        name, index = marks.get("jobset.sigs.k8s.io/replicatedjob-name"), str(marks.get(_INDEX, 0))
        for job in self.view.training():
            if job.name == name:
                earlier = int(marks.get("jobset.sigs.k8s.io/job-index", 0)) * (job.pods or 1)
                return f"{name}-{earlier + int(index)}"
        return None

    def pod_selector(self) -> str:
        return f"{trial.JOB_NAME_LABEL}={self.name}"

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        # With MPI the first set is the launcher, and the other nodes never exit by themselves.
        first = self.view.training()[0].name
        return {f"{first}-{index}" for each, index in self._replicas() if each.name == first} <= succeeded

    def state(self) -> JobState:
        is_suspended = bool(dig(self.manifest, "spec", "suspend"))
        return JobState.of(self.manifest, success="Complete", is_suspended=is_suspended)

    def queue(self) -> str | None:
        return metadata.queue_of(self.manifest) or metadata.queue_of({"metadata": self.view.marks})

    def needed_objects(self) -> list[Reference]:
        return [self.view.runtime.reference, *needed_by(job.pod for job in self.view.jobs)]

    def local_replicas(self, port: int) -> list[Replica]:
        view = self.view
        if view.policy in ("mpi", "flux") or view.is_torchtune:
            raise InputError(
                f"The local backend cannot stand in for what Trainer sets up with the {view.runtime}.",
                "Run this job's trials on a cluster.",
            )
        replicas = []
        for pod_set, rank in self._replicas():
            marks = {_INDEX: str(rank), trial.JOB_NAME_LABEL: self.name}
            template = merged(pod_set.template, {"metadata": {"labels": marks, "annotations": marks}})
            env = {name: value or "" for name, value in operator_env(view, rank, port).items()}
            replicas.append(Replica(f"{pod_set.name}-{rank}", replace(pod_set, template=template), env))
        return replicas

    def program_view(self, program: str | None = None) -> ProgramView:
        return common_view([editor_for(self.view, program)], TrainJobKnobs(self.view, program).nproc())
