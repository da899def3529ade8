"""Kubeflow Trainer's TrainJob."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.rendezvous import Hosts
from kubectl_zentune.knobs import field_paths, resources, sizing
from kubectl_zentune.knobs.base import CommandKind, TrainingCommand
from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import container_named, copied, dig, section
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Reference, Resource
from kubectl_zentune.model.jobs.trial import SafetyNotes, TrialIdentity
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.abilities import Resizable, RunsLocally
from kubectl_zentune.workloads.base import WAIT_FOR_A_SCHEDULER, Replica, limit_run_time
from kubectl_zentune.workloads.batch import replicated
from kubectl_zentune.workloads.metadata import queue_of
from kubectl_zentune.workloads.mpi import LaunchesRanks
from kubectl_zentune.workloads.trainjob import ml_policy, overrides, trainer
from kubectl_zentune.workloads.trainjob.isolation import RuntimeIsolation
from kubectl_zentune.workloads.trainjob.overrides import V2_0, V2_2, summary_of
from kubectl_zentune.workloads.trainjob.resolved import TORCHTUNE, ResolvedTrainJob
from kubectl_zentune.workloads.trainjob.runtime import API_VERSION, CONTAINER, SCHEMA, snapshot_references

_DEFAULT_MANAGER = "trainer.kubeflow.org/trainjob-controller"
_NOT_TUNABLE = ("spec.suspend", "spec.managedBy", "spec.runtimeRef")
_NODES, _NPROC = "spec.trainer.numNodes", "spec.trainer.numProcPerNode"
_RESOURCES = "spec.trainer.resourcesPerNode"
_FIELDS = field_paths.FieldRules(
    addable={
        "spec": "trainer",
        "spec.trainer": "image numNodes numProcPerNode resourcesPerNode",
        _RESOURCES: "requests limits",
    },
    aliases={_NODES: "nodes", _NPROC: "nproc"},
    size_paths=(_NODES, _NPROC),
    node_count_key="numNodes",
    container_path=("spec", "trainer"),
    resources_key="resourcesPerNode",
)


class TrainJobWorkload(Resizable, RunsLocally, LaunchesRanks):
    """Its pod templates are in a runtime, which a trial must not change.

    So `templates` gives copies, and each edit is written into the job as an override, or is refused.
    """

    resource = Resource(API_VERSION, "TrainJob", "trainjobs")
    job_name_label = replicated.NAME_LABEL
    fields = _FIELDS
    owns_templates = False
    command_of_controller = TORCHTUNE

    @cached_property
    def view(self) -> ResolvedTrainJob:
        return ResolvedTrainJob(self.manifest, self.references)

    def templates(self) -> list[PodSet]:
        training = self.view.training()
        others = [job for job in self.view.jobs if job not in training]
        return list(map(self.view.pod_set, [*others, *training]))

    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        return ml_policy.operator_env(self.view, rank, port)

    def check_spec(self) -> None:
        ml_policy.check_runnable(self.view)

    def authored_spec(self) -> Manifest:
        spec = overrides.authored_spec(self.view.manifest | {"spec": super().authored_spec()})
        if spec.get("managedBy") == _DEFAULT_MANAGER:
            del spec["managedBy"]  # the server sets it again
        return spec

    def trial_spec(self, hosts: Hosts) -> Manifest:
        spec = dict(copied(self.view.spec))  # restarts and clean-up are the runtime's alone
        for key in spec.keys() & {"trainer", "initializer"}:
            spec[key] = trainer.without_empty_fields(spec[key])
        return spec

    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        view = self.view
        subdomain = dig(view.job_set, "network", "subdomain") or job_name
        return [job.name for job in view.jobs], f"{job_name}-{view.training()[0].name}-0-0.{subdomain}"

    def name_limit(self) -> int:
        return replicated.name_limit(self.view.jobs, self.view.job_set)

    def replica_of(self, pod: Manifest) -> str | None:
        return replicated.replica_of(pod, self.view.training())

    def pod_marks(self, pod_set: str, number: int) -> dict[str, str]:
        return replicated.pod_marks(self.name, self.view.jobs, pod_set, number)

    def queue(self) -> str | None:
        return super().queue() or queue_of({"metadata": self.view.marks})

    def with_deadline(self, seconds: int) -> Self | None:
        """No override reaches a pod's deadline. The job's own counts from when Kueue lets it start."""
        if self.view.release < V2_2:
            return None
        if self.view.gang or any(job.pod.get("schedulerName") for job in self.view.jobs):
            seconds += WAIT_FOR_A_SCHEDULER
        job = self.copy()
        limit_run_time(job.spec, seconds)
        return job

    def local_replicas(self, port: int) -> list[Replica]:
        view = self.view
        if view.policy in ("mpi", "flux") or view.is_torchtune:
            raise InputError(
                f"The local backend cannot stand in for what Trainer sets up with the {view.runtime}.",
                "Run this job's trials on a cluster.",
            )
        return super().local_replicas(port)

    # The runtime.

    def require_references(self) -> None:
        self.view.runtime.require()

    def needed_objects(self) -> list[Reference]:
        return [self.view.runtime.reference, *super().needed_objects()]

    def wanted_references(self) -> list[Reference]:
        own = [self.view.runtime.reference, Reference(SCHEMA, required=False)]
        return [*own, *snapshot_references(self.manifest), *super().wanted_references()]

    def schema_summary(self, schema: Manifest) -> Manifest:
        return summary_of(schema)

    def with_templates(self, edited: Mapping[str, Manifest]) -> Self:
        view = self.view
        self.require_references()
        main = edited.get(view.main.name, view.main.template)
        manifest = self.with_entry_point(container_named(main["spec"], CONTAINER))
        changes = {
            job.name: overrides.override_for(job.template, edited[job.name], view.release)
            for job in view.jobs
            if edited.get(job.name, job.template) != job.template
        }
        overrides.add_overrides(manifest["spec"], changes, view.release)
        result = self.with_manifest(manifest)
        result.view.check_has(edited)
        return result

    def isolated(
        self, identity: TrialIdentity, protection: Protection, hosts: Hosts, program: str | None
    ) -> tuple[Manifest, SafetyNotes]:
        isolation = RuntimeIsolation(self.view, identity, protection, hosts, program)
        view, container = self.view, isolation.training_container
        trial = self.with_manifest(self.with_entry_point(container))
        overrides.add_overrides(trial.spec, isolation.overrides, view.release)
        if self.runs_elsewhere() and view.release != V2_0:  # that one cannot carry the list of variables
            trial = trial.with_remote_entry_point(view.container, container, ())
        return (trial._awaiting_hosts() if view.launcher_is_node else trial).manifest, isolation.notes()

    def check_served(self, served: Manifest) -> None:
        view = self.view
        if served.get("kind") == view.runtime.reference.resource.kind:
            view.runtime.check_same(served)
        field, is_trial = view.release.field, served.get("kind") == self.resource.kind
        if is_trial and view.spec.get(field) and not dig(served, "spec", field):
            raise InputError(
                f"This cluster's Trainer drops spec.{field}, without which a trial is not protected.",
                "Its version could not be told. Check that `kubectl explain trainjob.spec` works for you.",
            )

    def details(self) -> list[str]:
        view = self.view
        parts = [f"{view.policy or 'no'} ML policy", f"the API of Trainer {view.release.name}"]
        if view.gang:
            parts.append(f"gang scheduled by {view.gang}")
        return [f"{view.runtime}: {', '.join(parts)}"]

    def cautions(self) -> list[str]:
        view, runtime, found = self.view, self.view.runtime, super().cautions()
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
        retained = replicated.own_claims(view.job_set, only_retained=True)
        if retained:
            found.append(f"The runtime retains claims, so each trial leaves behind: {', '.join(retained)}.")
        return found

    # The entry point.

    def runs_elsewhere(self) -> bool:
        return self.view.policy == "mpi"

    def entry_point(self) -> PodSet:
        return self.view.pod_set(self.view.main)

    def with_entry_point(self, container: Manifest) -> Manifest:
        return trainer.with_container(self.view, container)

    def check_knob(self, kind: CommandKind, target: str) -> None:
        view = self.view
        if kind.is_argument and not (view.trainer.get("command") or view.trainer.get("args")):
            view.runtime.require(" for its command")
        if kind.overrides_config and view.is_torchtune and target in ml_policy.TORCHTUNE_OWNS:
            raise InputError(f"Trainer takes {target} from the runtime alone.", "Tune another argument.")

    def location_note(self, kind: CommandKind, target: str, program: str | None) -> str:
        view, note = self.view, super().location_note(kind, target, program)
        unset = [key for key in ("command", "args") if view.inherited.get(key) and not view.trainer.get(key)]
        for text in kind.sample_texts:
            written = dig(kind.apply(self, target, text, program).manifest, "spec", "trainer") or {}
            copies = [key for key in unset if key in written]
            if copies:
                return f", in a copy of the runtime's {' and '.join(copies)}{note}"
        return note

    # Size, resources and other fields.

    def node_count(self) -> int | None:
        return self.view.nodes

    def controller_nproc(self, editor: Editor) -> int | None:
        is_followed = self.view.policy == "mpi" or sizing.follows_operator(editor)
        return as_count(ml_policy.nproc_of(self.view)) if is_followed else None

    def _set_node_count(self, count: int) -> None:
        if count == self.view.nodes and self.view.runtime.origin == "found":
            return
        if count == 1 and self.view.launcher_is_node:
            raise InputError(
                "With this MPI runtime, one node would run as two: the launcher and a worker.",
                "Start the range of nodes at 2.",
            )
        section(self.spec, "trainer")["numNodes"] = count

    def _set_nproc(self, text: str, commands: Sequence[TrainingCommand]) -> None:
        view, count, written = self.view, as_count(text), self.written_nproc(commands[0])
        if not count and text != "auto" and view.release >= V2_2:
            raise InputError(f"nproc cannot be '{text}' since Trainer 2.2.", "Give a number.")
        if not written and view.policy not in ("torch", "mpi", "flux"):
            raise InputError(
                f"nproc would do nothing: the {view.runtime} has no torch or MPI policy.",
                "Write the count into the command, as in `torchrun --nproc-per-node=2`.",
            )
        is_passed_on = view.policy != "torch" or view.runtime.origin == "missing"
        if not (written or is_passed_on or sizing.follows_operator(commands[0].editor)):
            raise sizing.no_launcher_error()
        if written and written.count and view.trainer.get("numProcPerNode") is None:
            return
        section(self.spec, "trainer")["numProcPerNode"] = count or text
        if not count and view.release >= V2_2:
            del self.spec["trainer"]["numProcPerNode"]

    def locate_resource(self, field: str, program: str | None) -> list[KnobLocation]:
        trainer.own_resources(self.view)  # refuses where Trainer would ignore them
        location = resources.locate_resource(self.view.container.get("resources"), field)
        where = f"{location.where}, in {_RESOURCES}"
        if field == "cpu":
            jobs = [self.with_resource(field, text) for text in ("2", "3")]
            if len({job.nproc(job.commands(program)) for job in jobs}) > 1:
                where += "; with no numProcPerNode, each CPU gets a process of its own"
        return [replace(location, where=where)]

    def with_resource(self, field: str, text: str) -> Self:
        return self.with_manifest(trainer.with_resource(self.view, field, text))

    def resolve_path(self, target: str) -> tuple[Manifest, field_paths.Path]:
        if target.startswith(_NOT_TUNABLE):
            raise InputError(f"{target} must be the same in every trial.", "Tune another field.")
        manifest = self.view.manifest
        if target.startswith(_RESOURCES):
            manifest = trainer.with_resources(self.view, trainer.own_resources(self.view))
        return manifest, field_paths.resolve_path(manifest, target, self.fields)
