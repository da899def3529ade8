"""A TrainJob and its runtime as one: the pods that Trainer would make of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import all_containers, container_named, copied, dig, section
from kubectl_zentune.model.jobs.pods import Manifest, PodSet
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.batch.jobs import BatchJob
from kubectl_zentune.workloads.trainjob.overrides import (
    V2_3,
    job_set_marks,
    merged,
    pod_overrides,
    release_of,
)
from kubectl_zentune.workloads.trainjob.runtime import CONTAINER, INITIALIZERS, STEP_LABEL, runtime_of

TORCHTUNE = ["tune", "run"]  # Trainer itself adds the recipe and its settings to this very command
_POLICIES = ("torch", "mpi", "jax", "xgboost", "flux")
_NODE, _LAUNCHER = "node", "launcher"


@dataclass(frozen=True)
class ReplicatedJob(BatchJob):
    """Its `spec` is a copy, which the TrainJob's own fields change."""

    step: str | None = None  # `trainer`, one of INITIALIZERS, or None


class ResolvedTrainJob:
    """Refuses a job or a runtime that is not in shape to be read. It shares no pod with either."""

    def __init__(self, manifest: Manifest, references: Sequence[Manifest]) -> None:
        validation.check_metadata_shape(manifest.get("metadata"), "metadata")
        self.manifest, self.references = manifest, references
        self.spec: Manifest = validation.shaped(manifest.get("spec"), dict, "spec")
        self.trainer: Manifest = validation.shaped(self.spec.get("trainer"), dict, "spec.trainer")
        validation.check_fields(self.trainer, "spec.trainer")
        self.own_resources = validation.shaped_at(self.trainer, "spec.trainer", "resourcesPerNode")
        validation.check_fields({"resources": self.own_resources}, "spec.trainer")
        self.release = release_of(self.spec, references)
        self.runtime = runtime_of(self.spec, references)
        self.ml_policy: Manifest = self._of_runtime("mlPolicy")
        self.policy = next((name for name in _POLICIES if self.ml_policy.get(name) is not None), None)
        self.gang = next((k for k, v in self._of_runtime("podGroupPolicy").items() if v is not None), None)
        self.job_set: Manifest = self._of_runtime("template", "spec")
        path = f"replicatedJobs of the {self.runtime}"
        self.jobs = list(map(self._read, validation.mappings(self.job_set.get("replicatedJobs"), path)))
        self._by_name = {job.name: job for job in self.jobs}
        self._apply_overrides()
        self.marks: Manifest = self._of_runtime("template", "metadata")  # the JobSet's labels and annotations
        for marks in job_set_marks(self.spec):
            self.marks = merged(self.marks, marks)
        self.main = self._main()
        self.container = container_named(self.main.pod, CONTAINER)
        self.inherited: Manifest = copied(self.container)  # before `spec.trainer` has its say
        self._apply_trainer()
        self._apply_initializers()

    @property
    def nodes(self) -> int | None:
        if self.trainer.get("numNodes") is not None:
            return as_count(self.trainer["numNodes"])
        workers = self._by_name.get(_NODE) if self.policy == "mpi" else None
        if workers and workers is not self.main:
            return workers.pods + self.launcher_is_node
        return self.main.pods

    @property
    def launcher_is_node(self) -> bool:
        return bool(dig(self.ml_policy, "mpi", "runLauncherAsNode"))

    @property
    def is_torchtune(self) -> bool:
        return self.policy == "torch" and self.trainer.get("command") == TORCHTUNE

    def training(self) -> list[ReplicatedJob]:
        """In rank order. With MPI, the nodes that only wait for the launcher train too."""
        names = (_LAUNCHER, self.main.name, _NODE) if self.policy == "mpi" else (self.main.name,)
        jobs = filter(None, map(self._by_name.get, dict.fromkeys(names)))
        return [job for job in jobs if _has_container(job, CONTAINER)]

    def pod_set(self, job: ReplicatedJob) -> PodSet:
        container = CONTAINER if job in self.training() else None
        return PodSet(job.name, job.copies * job.pods, job.template, container)

    def check_has(self, templates: Mapping[str, Manifest]) -> None:
        """Refuses an edit that got lost on the way through `spec.trainer` and the overrides."""
        for job in self.jobs:
            wanted = copied(templates.get(job.name, job.template))
            if job is self.main:  # its words may have moved between the two lists
                for key in ("command", "args"):
                    container_named(wanted["spec"], CONTAINER).pop(key, None)
            if merged(job.template, wanted) != job.template:
                raise InputError(
                    f"With Trainer {self.release.name}, a TrainJob cannot make the change that a trial needs "
                    f"in the pods of '{job.name}', which come from the {self.runtime}.",
                    "Leave out the option that asks for it.",
                )

    def _of_runtime(self, *keys: str) -> Manifest:
        return validation.shaped_at(self.runtime.spec, f"In the {self.runtime}, spec", *keys)

    def _read(self, job: Manifest) -> ReplicatedJob:
        name, template = str(job.get("name")), copied(dig(job, "template", "spec", "template"))
        validation.check_pod_template(template, f"In the {self.runtime}, {name}.template.spec.template")
        step = dig(job, "template", "metadata", "labels", STEP_LABEL)
        jobs = 1 if step or job.get("replicas") is None else as_count(job["replicas"]) or 0
        pods = self._pods_of(name, step, dig(job, "template", "spec", "parallelism"))
        spec = {"template": template, "parallelism": pods}
        return ReplicatedJob(name, name, spec, is_indexed=True, copies=jobs, step=step and str(step))

    def _apply_overrides(self) -> None:
        for name, template in pod_overrides(self.spec):
            job = self._by_name.get(name)
            strangers = [
                str(each.get("name"))
                for each in all_containers(template.get("spec") or {})
                if job and not _has_container(job, each.get("name"))
            ]
            if job and not strangers:
                job.spec["template"] = merged(job.template, template)
            elif self.runtime.origin != "missing":
                known = [str(each.get("name")) for each in all_containers(job.pod)] if job else self._by_name
                what = f"container '{strangers[0]}' of '{name}'" if job else f"job '{name}'"
                raise InputError(
                    f"An override names the {what}, which the {self.runtime} lacks.",
                    did_you_mean(strangers[0] if job else name, known),
                )

    def _pods_of(self, name: str, step: object, parallelism: object) -> object:
        asked = self.trainer.get("numNodes")
        if asked is not None and (name == _NODE if self.policy == "mpi" else step == "trainer"):
            return (as_count(asked) or 1) - self.launcher_is_node
        has_policy = step == "trainer" and self.runtime.spec.get("mlPolicy") is not None
        return self.ml_policy.get("numNodes") if has_policy else parallelism

    def _main(self) -> ReplicatedJob:
        for job in self.jobs:
            if job.step == "trainer" and any(each.get("name") == CONTAINER for each in job.pod["containers"]):
                return job
        raise InputError(
            f"The {self.runtime} has no trainer, so nothing in spec.trainer would take effect.",
            f"One of its jobs needs the label {STEP_LABEL}: trainer, and a container named '{CONTAINER}'.",
        )

    def _apply_trainer(self) -> None:
        for key in ("image", "command", "args"):
            if self.trainer.get(key) is not None:
                self.container[key] = copied(self.trainer[key])
        for job in self.training() if self.launcher_is_node else [self.main]:
            container = container_named(job.pod, CONTAINER)
            _upsert_env(container, self.trainer.get("env") or [])
            if not self.own_resources:
                continue
            if self.release < V2_3:
                container["resources"] = copied(self.own_resources)
            elif self.runtime.spec.get("mlPolicy") is not None:
                container["resources"] = merged(section(container, "resources"), self.own_resources)

    def _apply_initializers(self) -> None:
        for job in self.jobs:
            key = INITIALIZERS.get(job.step or "", "")
            given = validation.shaped_at(self.spec, "spec", "initializer", key)
            for container in (each for each in job.pod["containers"] if each.get("name") == job.step):
                if given.get("storageUri"):
                    _upsert_env(container, [{"name": "STORAGE_URI", "value": given["storageUri"]}])
                _upsert_env(container, validation.mappings(given.get("env"), f"spec.initializer.{key}.env"))
                if given.get("secretRef"):
                    secret = {"secretRef": copied(given["secretRef"])}
                    container["envFrom"] = [*(container.get("envFrom") or []), secret]


def _has_container(job: ReplicatedJob, name: object) -> bool:
    return any(each.get("name") == name for each in all_containers(job.pod))


def _upsert_env(container: Manifest, entries: list[Manifest]) -> None:
    if entries:
        every = [*(container.get("env") or []), *copied(entries)]
        container["env"] = list({str(entry.get("name")): entry for entry in every}.values())
