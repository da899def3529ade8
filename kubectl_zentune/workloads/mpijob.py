"""Kubeflow's MPIJob, as the MPI Operator reads it: a launcher whose mpirun starts the ranks over ssh."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import MPI_HOSTFILE_VARIABLE
from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs import field_paths
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.sizing import as_count, checked_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import copied, dig, section
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Resource
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.abilities import Resizable, first_container_set, take_command
from kubectl_zentune.workloads.base import WAIT_FOR_A_SCHEDULER
from kubectl_zentune.workloads.mpi import LaunchesRanks

LAUNCHER, WORKER = "Launcher", "Worker"
_ROLES = "spec.mpiReplicaSpecs"
_SLOTS, _WORKERS = "spec.slotsPerWorker", f"{_ROLES}.{WORKER}.replicas"
_AFTER_WORKERS = "WaitForWorkersReady"
_KUEUE_LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"


class MPIJobWorkload(Resizable, LaunchesRanks):
    resource = Resource("kubeflow.org/v2beta1", "MPIJob", "mpijobs")
    job_name_label = "training.kubeflow.org/job-name"
    fields = field_paths.FieldRules(
        addable={"spec": "slotsPerWorker", f"{_ROLES}.{WORKER}": "replicas"},
        aliases={_SLOTS: "nproc"},
        size_paths=(_WORKERS, _SLOTS),
        node_count_key="replicas",
    )
    policy_path = ("spec", "runPolicy")
    success_condition = "Succeeded"
    set_in_trials = (
        r"spec\.(launcherCreationPolicy|runPolicy\.(?!activeDeadline|scheduling).*|.*restartPolicy)"
    )
    single_hosts = ("launcher",)

    def templates(self) -> list[PodSet]:
        validation.shaped_at(self.spec, "spec", "runPolicy", "schedulingPolicy")
        entries = validation.shaped(self.spec.get("mpiReplicaSpecs"), dict, _ROLES)
        if entries.keys() - {WORKER} != {LAUNCHER}:
            raise InputError(f"{_ROLES} must have a Launcher, and may have a Worker.", "Check the spelling.")
        pod_sets = []
        for name in sorted(entries):
            entry, path = validation.shaped_at(entries, _ROLES, name), f"{_ROLES}.{name}.template"
            own = first_container_set(name, as_count(entry.get("replicas")) or 1, entry.get("template"), path)
            pod_sets.append(replace(own, only_launches=name == LAUNCHER and not self._launcher_works()))
        return pod_sets

    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        env: dict[str, str | None] = {"K_MPI_JOB_ROLE": "launcher"}
        if self.spec.get("mpiImplementation") not in (None, "", "OpenMPI"):
            return env | {"I_MPI_PERHOST": None}
        slots = str(self._slots())
        return env | {MPI_HOSTFILE_VARIABLE: "/etc/mpi/hostfile", "OMPI_MCA_orte_set_default_slots": slots}

    def validate(self) -> None:
        if self.manifest.get("apiVersion") == "kubeflow.org/v1":
            raise InputError(
                "The MPIJob of kubeflow.org/v1, which the Training Operator runs, is not supported.",
                f"Give one of {self.resource.api_version}, which the MPI Operator runs.",
            )
        super().validate()

    def check_spec(self) -> None:
        for each in self.templates():
            replicas = self.spec["mpiReplicaSpecs"][each.name].get("replicas")
            validation.check_count(replicas, f"{_ROLES}.{each.name}.replicas")
            if each.name == WORKER and replicas is None:
                raise InputError(f"{_WORKERS} is missing.", "The MPI Operator needs it. Give 1 or more.")
        validation.check_count(self.spec.get("slotsPerWorker"), _SLOTS)

    def trial_spec(self, hosts: Hosts) -> Manifest:
        spec: Manifest = copied(self.spec)
        policy = section(spec, "runPolicy")
        policy.pop("ttlSecondsAfterFinished", None)
        # Workers never exit, so they are deleted once the launcher has ended. Its own pod stays.
        policy.update(backoffLimit=0, cleanPodPolicy="Running")
        for entry in spec["mpiReplicaSpecs"].values():
            entry["template"]["spec"].pop("restartPolicy", None)
            entry["restartPolicy"] = "Never"
        workers = spec["mpiReplicaSpecs"].get(WORKER)
        if workers:
            # A launcher that starts first fails, and may not try again. So no gang may wait for it.
            spec["launcherCreationPolicy"] = _AFTER_WORKERS
            section(policy, "schedulingPolicy")["minAvailable"] = workers.get("replicas") or 1
            _keep_log_open(workers["template"]["spec"]["containers"][0], spec)
        return spec

    def with_deadline(self, seconds: int) -> Self | None:
        """A worker that ends before any launcher does not fail the job, so Kueue gets the limit too."""
        job = super().with_deadline(seconds)
        if job and job.queue():
            labels = section(job.metadata, "labels")
            own = as_count(labels.get(_KUEUE_LIMIT)) or math.inf
            labels[_KUEUE_LIMIT] = str(min(own, seconds + WAIT_FOR_A_SCHEDULER))
        return job

    def subdomains(self) -> list[str]:
        return [self.name, f"{self.name}-worker"]  # the second is that of the operator before 0.5

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        first = "launcher" if self._launcher_works() else "worker-0"
        return ("worker",), f"{job_name}-{first}.{job_name}"

    def name_limit(self) -> int:
        """The launcher's pods are named `<job>-launcher-<5 random>`."""
        return 63 - len("-launcher-xxxxx")

    def replica_of(self, pod: Manifest) -> str | None:
        labels = dig(pod, "metadata", "labels") or {}
        role = labels.get("training.kubeflow.org/job-role")
        if role == "worker":  # its index label counts a launcher that works, and its name does not
            return "worker-" + str(dig(pod, "metadata", "name")).rpartition("-")[2]
        return "launcher-0" if role == "launcher" else None

    def with_path(self, target: str, text: str, program: str | None) -> Self:
        if target == _WORKERS:
            nodes = checked_count(target, text) + self._launcher_works()
            return self.with_size("nodes", str(nodes), program)
        return super().with_path(target, text, program)

    # The entry point.

    def entry_point(self) -> PodSet:
        """The launcher, with the workers' mounts, since the program's paths are theirs."""
        launcher, *workers = self.templates()
        entry = replace(launcher, template=copied(launcher.template))
        for worker in workers:
            _add_items(entry.pod, worker.pod, "volumes", "name")
            _add_items(entry.trainer, worker.trainer, "volumeMounts", "mountPath")
        return entry

    def with_entry_point(self, container: Manifest) -> Manifest:
        job = self.copy()
        take_command(job.templates()[0].trainer, container)
        return job.manifest

    def _with_isolated_pods(self, isolation: Isolation) -> Self:
        trial = super()._with_isolated_pods(isolation)
        return trial._awaiting_hosts() if self.spec.get("runLauncherAsWorker") else trial

    # Resizing.

    def controller_nproc(self, editor: Editor) -> int | None:
        return self._slots()

    def _set_node_count(self, count: int) -> None:
        workers, gang = count - self._launcher_works(), self.gang_policy()
        if not workers or WORKER not in self.spec["mpiReplicaSpecs"]:
            raise InputError("An MPIJob that is resized needs a Worker.", "Give it one, and 2 nodes or more.")
        self.spec["mpiReplicaSpecs"][WORKER]["replicas"] = workers
        if "minAvailable" in gang:
            gang["minAvailable"] = workers + (self.spec.get("launcherCreationPolicy") != _AFTER_WORKERS)
        gang.pop("minResources", None)  # the operator then adds up the pods' own

    def _set_nproc(self, text: str, commands: Sequence[TrainingCommand]) -> None:
        self.spec["slotsPerWorker"] = checked_count("nproc", text)

    def _slots(self) -> int:
        return as_count(self.spec.get("slotsPerWorker")) or 1

    def _launcher_works(self) -> bool:
        return bool(self.spec.get("runLauncherAsWorker")) or WORKER not in self.spec["mpiReplicaSpecs"]


def _add_items(launcher: Manifest, worker: Manifest, field: str, key: str) -> None:
    """Changes `launcher`. Of an item that both have, the worker's counts."""
    items = [*(launcher.get(field) or []), *copied(worker.get(field) or [])]
    launcher[field] = list({each.get(key): each for each in items}.values())


def _keep_log_open(worker: Manifest, spec: Manifest) -> None:
    """The probe writes to the log of process 1, which a user who is not root cannot reach in sshd."""
    is_root = str(spec.get("sshAuthMountPath") or "/root/").startswith("/root/")
    if worker.get("command") and not is_root:
        worker["command"] = ["sh", "-c", '"$@"; exit', "sh", *worker["command"]]
