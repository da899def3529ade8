"""KubeRay's RayJob: a Ray cluster, and a submitter that runs the entry point on it and prints its log."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from kubectl_zentune.capacity.gpus import gpus_of
from kubectl_zentune.commands.container import with_env_entry
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.source_text import quote
from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.documents.splice.splice import splice
from kubectl_zentune.documents.write import dump
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs import field_paths
from kubectl_zentune.knobs.base import CommandKind
from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.knobs.variables import changed_variables
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import as_text, copied, dig, epoch, section
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest, PodSet, Resource
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.abilities import HasEntryPoint, first_container_set
from kubectl_zentune.workloads.base import WAIT_FOR_A_SCHEDULER, JobState, limit_run_time

SUBMITTER, HEAD = "submitter", "head"  # as Kueue names these pod sets
_CLUSTER, _RUNTIME_ENV = "spec.rayClusterSpec", "spec.runtimeEnvYAML"
_VARIABLES = f"env_vars in {_RUNTIME_ENV}"
_SHUTDOWN_SECONDS = 10  # an operator may be set to delete the RayJob too, and its status is read first
# Each would put the trial into the source's cluster, or into its state in Redis.
_SHARED_VARIABLES = ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_external_storage_namespace")
_SHARED_ANNOTATIONS = ("ray.io/ft-enabled", "ray.io/external-storage-namespace")
# Ray expands `${PYTHONPATH}` on each node. The submitter's shell would do so first, so it gets this variable.
_NODES_PATH = "ZENTUNE_NODES_PATH"


class RayJobWorkload(HasEntryPoint):
    resource = Resource("ray.io/v1", "RayJob", "rayjobs")
    job_name_label = "ray.io/originated-from-cr-name"  # a trial puts it on its cluster's pods too
    fields = field_paths.FieldRules(
        addable={"spec": "entrypointNumCpus entrypointNumGpus"},
        open_maps=("rayStartParams",),
        size_paths=tuple(
            f"{_CLUSTER}.workerGroupSpecs.*.{key}" for key in ("replicas", "minReplicas", "maxReplicas")
        ),
        node_count_key="replicas",
    )
    set_in_trials = (
        r"spec\.(backoffLimit|ttlSeconds|shutdownAfter|suspend|submissionMode|submitterConfig"
        r"|deletionStrategy).*"
    )
    dropped_annotations = _SHARED_ANNOTATIONS  # the operator copies them to the cluster
    single_hosts = ("head-svc",)
    exits_tell_result = False  # the submitter ends with `ray job logs`, which exits with 0 for a failed job
    may_wrap_entry_point = False

    @property
    def cluster(self) -> Manifest:
        if self.spec.get("clusterSelector"):
            raise InputError(
                "This RayJob runs on an existing Ray cluster, which a trial would share with other jobs.",
                "In a copy of the file, put that cluster's spec under spec.rayClusterSpec in place of "
                "spec.clusterSelector, and pass it with -f.",
            )
        return validation.shaped_at(self.spec, "spec", "rayClusterSpec")

    def templates(self) -> list[PodSet]:
        """The submitter's is a copy where the job leaves it to the operator."""
        group = validation.shaped_at(self.cluster, _CLUSTER, "headGroupSpec")
        head = first_container_set(HEAD, 1, group.get("template"), f"{_CLUSTER}.headGroupSpec.template")
        template = self.spec.get("submitterPodTemplate") or _default_submitter(head.pod, head.trainer)
        submitter = first_container_set(SUBMITTER, 1, template, "spec.submitterPodTemplate")
        workers = []
        for at, group in enumerate(self._groups()):
            name, path = str(group.get("groupName")), f"{_CLUSTER}.workerGroupSpecs[{at}].template"
            workers.append(first_container_set(name, _size(group), group.get("template"), path))
        if len({SUBMITTER, HEAD, *(each.name.lower() for each in workers)}) < len(workers) + 2:
            raise InputError("A worker group's name is used twice, or is head or submitter.", "Rename it.")
        head = replace(head, only_launches=bool(workers) and not gpus_of(head.pod))
        return [replace(submitter, only_launches=True), head, *workers]

    def with_templates(self, edited: Mapping[str, Manifest]) -> Self:
        job = super().with_templates(edited)
        if edited.get(SUBMITTER, job.templates()[0].template) != job.templates()[0].template:
            job.spec["submitterPodTemplate"] = copied(edited[SUBMITTER])
        return job

    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        return {"RAY_ADDRESS": None}

    def check_spec(self) -> None:
        for at, group in enumerate(self._groups()):
            path = f"{_CLUSTER}.workerGroupSpecs[{at}]"
            validation.shaped_at(group, path, "rayStartParams")
            for key in ("replicas", "minReplicas", "maxReplicas", "numOfHosts"):
                validation.check_count(group.get(key), f"{path}.{key}", least=0)
        is_interactive = self.spec.get("submissionMode") == "InteractiveMode"
        if is_interactive or self.templates()[0].trainer.get("command") or not self._script().strip():
            raise InputError(
                "This RayJob does not run spec.entrypoint: a person or the submitter's command submits.",
                "Put the command in spec.entrypoint, with no InteractiveMode and none in the submitter.",
            )
        if self.spec.get("submissionMode") == "HTTPMode" and re.search(r"[$`\\]", self._script()):
            raise InputError(
                "A trial's log needs a submitter, whose shell would change this entry point's $, ` or \\.",
                "Move the command into a script, and run that in spec.entrypoint.",
            )
        self._runtime_env()

    def trial_spec(self, hosts: Hosts) -> Manifest:
        trial = self.copy()
        spec, cluster = trial.spec, trial.cluster
        if spec.get("submissionMode") == "HTTPMode":  # there, a shell on the head reads all of it
            spec["entrypoint"] = shlex.join(["bash", "-c", self._script()])
        spec.pop("deletionStrategy", None)
        spec.update(submissionMode="K8sJobMode", backoffLimit=0, submitterConfig={"backoffLimit": 0})
        spec.update(shutdownAfterJobFinishes=True, ttlSecondsAfterFinished=_SHUTDOWN_SECONDS)
        submitter = trial.templates()[0]
        spec["submitterPodTemplate"] = submitter.template
        submitter.pod["restartPolicy"] = "Never"
        submitter.trainer.update(with_env_entry(submitter.trainer, _NODES_PATH, "${PYTHONPATH}"))
        cluster.pop("gcsFaultToleranceOptions", None)
        for key in ("headService", "serviceType", "enableIngress"):  # a name or an address of the source
            cluster["headGroupSpec"].pop(key, None)
        for group in trial._groups():
            (group.get("rayStartParams") or {}).pop("address", None)
            group.pop("scaleStrategy", None)
        for each in trial.templates():
            section(each.template, "metadata", "labels")[self.job_name_label] = hosts.trial
            env = each.trainer.get("env")
            if env:
                each.trainer["env"] = [entry for entry in env if entry.get("name") not in _SHARED_VARIABLES]
        runtime_env = self._runtime_env()
        if (runtime_env.get("env_vars") or {}).pop("RAY_ADDRESS", None):
            spec["runtimeEnvYAML"] = dump(runtime_env)
        return spec

    def with_deadline(self, seconds: int) -> Self | None:
        """The operator would replace a Ray pod, but a submitter that fails ends the job and its cluster."""
        job = self.with_pods(lambda each: limit_run_time(each.pod, seconds), self.templates()[:1])
        limit_run_time(job.spec, seconds + WAIT_FOR_A_SCHEDULER)  # for a cluster that never gets ready
        return job

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        return (), f"{job_name}-head-svc"

    def name_limit(self) -> int:
        """KubeRay's own limit."""
        return 47

    def pod_selector(self) -> str:
        """Of a job that is no trial, only the submitter can be found by the job's name."""
        is_trial = dig(self.metadata, "labels", STUDY_LABEL)
        return super().pod_selector() if is_trial else f"job-name={self.name}"

    def replica_of(self, pod: Manifest) -> str | None:
        return next(iter(self.replica_choices(pod)), None)

    def replica_choices(self, pod: Manifest) -> list[str]:
        labels = dig(pod, "metadata", "labels") or {}
        role = labels.get("ray.io/node-type") or (SUBMITTER if "job-name" in labels else None)
        name = labels.get("ray.io/group") if role == "worker" else role
        return [replica for replica, pod_set in self.replicas().items() if pod_set.name == name]

    def state(self) -> JobState:
        status = self.manifest.get("status") or {}
        deployment = status.get("jobDeploymentStatus")
        message = f"{status.get('reason') or ''}: {status.get('message') or ''}".strip(": ")
        if deployment in ("Failed", "ValidationFailed") or status.get("jobStatus") == "STOPPED":
            return JobState("failed", message)
        if deployment == "Complete":
            return JobState("failed" if status.get("jobStatus") == "FAILED" else "succeeded", message)
        return JobState("suspended" if dig(self.manifest, "spec", "suspend") else "active")

    def run_seconds(self) -> float | None:
        """The entry point's own, where the operator tells it: starting the cluster is not run time."""
        times = dig(self.manifest, "status", "rayJobInfo") or self.manifest.get("status") or {}
        began, ended = epoch(times.get("startTime")), epoch(times.get("endTime"))
        return ended - began if began and ended else None

    def cautions(self) -> list[str]:
        if not self.cluster.get("enableInTreeAutoscaling"):
            return []
        return ["The Ray cluster autoscales. Workers that it adds are not counted here, and not measured."]

    def with_path(self, target: str, text: str, program: str | None) -> Self:
        job, path = super().with_path(target, text, program), self.resolve_path(target)[1]
        if path[2:3] == ["workerGroupSpecs"] and path[4:] == ["replicas"]:  # the bounds would win
            group, count = job._groups()[int(path[3])], as_count(text) or 0
            if _size(group) != count * (as_count(group.get("numOfHosts")) or 1):
                group.update(minReplicas=count, maxReplicas=count)
        return job

    # The entry point.

    def entry_point(self) -> PodSet:
        """The head as the driver sees it: with the entry point, and the runtime environment's variables."""
        head = self.templates()[1]
        entry = PodSet("entrypoint", 1, copied(head.template), head.container)
        container = entry.trainer
        container.pop("args", None)
        container["command"] = ["bash", "-c", self._script()]
        variables = self._runtime_env().get("env_vars") or {}
        container["env"] = [each for each in container.get("env") or [] if each.get("name") not in variables]
        container["env"] += [
            {"name": name, "value": quote(as_text(value), "kubernetes")} for name, value in variables.items()
        ]
        return entry

    def with_entry_point(self, container: Manifest) -> Manifest:
        return self.with_remote_entry_point(self.entry_point().trainer, container, ()).manifest

    def with_remote_entry_point(self, old: Manifest, new: Manifest, wrapper: Sequence[str]) -> Self:
        """Ray gives the runtime environment's variables to the driver and to every worker."""
        job = self.copy()
        job.spec["entrypoint"] = new["command"][-1]
        had = self._runtime_env()
        changed = changed_variables(Editor(old), Editor(new))
        for name, value in changed.items():
            if re.search(r"[$`]", value.replace(f"${{{_NODES_PATH}}}", "")) and "$" not in str(
                dig(had, "env_vars", name)
            ):
                raise InputError(
                    f"{name} cannot be '{value}' in a RayJob, as the submitter's shell would expand it.",
                    "Give a value with no $ or `.",
                )
        if changed:
            wanted = had | {"env_vars": (had.get("env_vars") or {}) | changed}
            text = str(self.spec.get("runtimeEnvYAML"))
            job.spec["runtimeEnvYAML"] = splice(text, had, wanted, _RUNTIME_ENV) if had else dump(wanted)
        return job

    def location_note(self, kind: CommandKind, target: str, program: str | None) -> str:
        return "" if kind.is_argument else f", by way of {_RUNTIME_ENV}"

    def _entry_point_to_edit(self) -> PodSet:
        entry = self.entry_point()
        if not dig(self._runtime_env(), "env_vars", "PYTHONPATH"):
            entry.trainer.update(with_env_entry(entry.trainer, "PYTHONPATH", f"${{{_NODES_PATH}}}"))
        return entry

    def _hosting_sets(self) -> list[PodSet]:
        return self.templates()[1:]

    def _with_hosts_from(self, variable: Manifest, hosts: Hosts) -> Self:
        """Ray tells the program where its cluster is."""
        return self

    def _script(self) -> str:
        return str(validation.shaped(self.spec.get("entrypoint"), str, "spec.entrypoint"))

    def _runtime_env(self) -> Manifest:
        text = validation.shaped(self.spec.get("runtimeEnvYAML"), str, _RUNTIME_ENV)
        [found, *_] = read_documents(text, _RUNTIME_ENV) or [{}]
        validation.shaped(validation.shaped(found, dict, _RUNTIME_ENV).get("env_vars"), dict, _VARIABLES)
        return dict(found)

    def _groups(self) -> list[Manifest]:
        return validation.mappings(self.cluster.get("workerGroupSpecs"), f"{_CLUSTER}.workerGroupSpecs")


def _size(group: Manifest) -> int:
    """The pods that a worker group starts with."""
    replicas = max(as_count(group.get("replicas")) or 0, as_count(group.get("minReplicas")) or 0)
    most = as_count(group.get("maxReplicas"))
    replicas = replicas if most is None else min(replicas, most)
    return 0 if group.get("suspend") else replicas * (as_count(group.get("numOfHosts")) or 1)


def _default_submitter(head: Manifest, ray: Manifest) -> Manifest:
    """It runs the head's image, so it needs what lets the head pull that and be admitted."""
    resources = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
    container: Manifest = {
        key: ray[key] for key in ("image", "imagePullPolicy", "securityContext") if key in ray
    }
    pod = {key: head[key] for key in ("imagePullSecrets", "securityContext", "tolerations") if key in head}
    container |= {"name": "ray-job-submitter", "resources": resources}
    return {"spec": copied(pod | {"restartPolicy": "Never", "containers": [container]})}
