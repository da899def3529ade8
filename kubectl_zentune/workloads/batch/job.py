"""Kubernetes' own Job, with one pod or Indexed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.field_paths import FieldRules
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Resource
from kubectl_zentune.pods.references import SERVICES
from kubectl_zentune.workloads.batch.base import BatchWorkload
from kubectl_zentune.workloads.batch.jobs import INDEX_LABEL, BatchJob, index_of
from kubectl_zentune.workloads.batch.roles import training_container

_POD_SET = "main"  # as Kueue names it
_SIZES = ("spec.parallelism", "spec.completions")
_PARENTS = ("JobSet", "MPIJob", "RayJob")  # each runs Jobs as parts of itself


class JobWorkload(BatchWorkload):
    resource = Resource("batch/v1", "Job", "jobs")
    job_name_label = "job-name"  # unlike its prefixed twin, it is set by every version
    fields = FieldRules(
        addable={"spec": "activeDeadlineSeconds"},
        aliases=dict.fromkeys(_SIZES, "nodes"),
        size_paths=_SIZES,
        node_count_key="parallelism",
    )
    dropped_annotations = ("kueue.x-k8s.io/job-min-parallelism",)  # Kueue might start fewer pods

    def commands(self, program: str | None) -> list[TrainingCommand]:
        """Its one pod set has no name that people know."""
        return [replace(command, prefix="") for command in super().commands(program)]

    def pod_owners(self) -> list[tuple[Manifest, int]]:
        return [(self.metadata, len(self.replica_names()))]

    @property
    def job(self) -> BatchJob:
        return BatchJob.read(_POD_SET, "spec", self.spec, "NonIndexed")

    def jobs(self) -> list[BatchJob]:
        return [self.job]

    def templates(self) -> list[PodSet]:
        job = self.job
        return [PodSet(job.name, job.pods, job.template, training_container(job))]

    def parent(self) -> str | None:
        owners = self.metadata.get("ownerReferences") or []
        owner = next((each for each in owners if dig(each, "kind") in _PARENTS), None)
        return f"{owner['kind'].lower()}/{owner.get('name')}" if owner else None

    def check_spec(self) -> None:
        if self.parent():
            raise InputError(
                f"The Job '{self.name}' is a part of {self.parent()}.", "Tune that in its place."
            )
        super().check_spec()

    def authored_spec(self) -> Manifest:
        spec = super().authored_spec()
        for key in ("selector", "manualSelector"):
            spec.pop(key, None)
        return spec

    def clone(self) -> Self:
        job = super().clone()
        template = job.job.template
        for metadata in (job.metadata, template.get("metadata") or {}):
            if (metadata.get("labels") or {}).pop(self.job_name_label, None) and not metadata["labels"]:
                del metadata["labels"]
        if not template.get("metadata"):
            template.pop("metadata", None)
        return job

    def trial_spec(self, hosts: Hosts) -> Manifest:
        trial = self.copy()
        trial._run_once()
        job = trial.job
        if job.pod.pop("subdomain", None) and job.is_indexed:
            job.pod["subdomain"] = hosts.trial
        return job.spec

    def _with_isolated_pods(self, isolation: Isolation) -> Self:
        trial, hosts = super()._with_isolated_pods(isolation), isolation.hosts
        if trial.job.is_indexed and hosts.first in str(trial.job.pod):  # in place of an address of the source
            trial.job.pod["subdomain"] = hosts.trial
        return trial

    def owned_objects(self) -> list[tuple[Resource, Manifest]]:
        """The source's headless Service selects only its pods, so a trial's need their own for names."""
        if self.job.pod.get("subdomain") != self.name:
            return []
        selector = {self.job_name_label: self.name}
        spec = {"clusterIP": "None", "selector": selector, "publishNotReadyAddresses": True}
        return [(SERVICES, {"metadata": {"name": self.name}, "spec": spec})]

    def as_export(self) -> Manifest:
        """A Job that has a Service keeps its name, by which that selects it."""
        return self.clone().manifest if self.subdomains() else super().as_export()

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        return (), f"{job_name}-0.{job_name}" if self.job.is_indexed else "localhost"

    def name_limit(self) -> int:
        """An Indexed Job's pods have the host names `<job>-<index>`."""
        return 63 - len(f"-{_POD_SET}-") - max(len(str(self.job.pods - 1)), 3)

    def replica_of(self, pod: Manifest) -> str | None:
        is_own = dig(pod, "metadata", "labels", self.job_name_label) is not None
        return f"{_POD_SET}-{index_of(pod)}" if is_own else None

    def pod_marks(self, pod_set: str, number: int) -> dict[str, str]:
        marks = dict.fromkeys((self.job_name_label, "batch.kubernetes.io/job-name"), self.name)
        return marks | {INDEX_LABEL: str(number)} if self.job.is_indexed else marks

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        return self.job.has_succeeded([int(name.rpartition("-")[2]) for name in succeeded])

    def _set_node_count(self, count: int) -> None:
        self.job.resize(count)
