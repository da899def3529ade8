"""The generic core of a job: all that can be done with its pod templates, whatever its kind."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self

from kubectl_zentune.capacity import gpus
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation import pod_groups
from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.pod_labels import service_references
from kubectl_zentune.isolation.priority import PrioritySettings
from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed
from kubectl_zentune.knobs import field_paths, resources
from kubectl_zentune.knobs.base import CommandKind, TrainingCommand
from kubectl_zentune.knobs.config_files import with_copies_named
from kubectl_zentune.knobs.field_paths import FieldRules
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.program_view import common_view
from kubectl_zentune.knobs.sizing import MAX_NODES
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, copied, dig, epoch, overwrite
from kubectl_zentune.model.jobs.pods import Manifest, PodSet, Reference, Resource
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.jobs.trial import SafetyNotes, TrialIdentity
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.config_maps import BARE_FILE, inputs_of, with_files
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.references import config_map_references, needed_by
from kubectl_zentune.workloads import kueue, metadata

# Seconds that a job's own deadline allows for it: the job is not suspended there, so the deadline runs.
WAIT_FOR_A_SCHEDULER = 6 * 3600


@dataclass(frozen=True)
class JobState:
    phase: Literal["active", "suspended", "succeeded", "failed"]
    message: str = ""


def limit_run_time(spec: Manifest, seconds: int) -> None:
    """Changes the spec of a pod or a job, unless its own limit is shorter."""
    own = spec.get("activeDeadlineSeconds")
    spec["activeDeadlineSeconds"] = min(own, seconds) if isinstance(own, int) else seconds


@dataclass(frozen=True)
class Replica:
    """One training pod, as the local backend runs it."""

    name: str
    pod_set: PodSet
    operator_env: Mapping[str, str]  # applied after the container's own variables


class Workload(ABC):
    """A job's manifest and the objects that it refers to. No public method changes either.

    An adapter gives the class variables and the abstract methods. The rest is built on those.
    """

    resource: ClassVar[Resource]
    job_name_label: ClassVar[str]  # the controller puts it on every pod of the job
    fields: ClassVar[FieldRules] = FieldRules()
    owns_templates: ClassVar[bool] = True  # whether they are in the manifest, where any field can change
    single_hosts: ClassVar[tuple[str, ...]] = ()  # the host names `<job>-<this>`, which have no index
    exits_tell_result: ClassVar[bool] = True  # if not, the job may have failed although they are all 0
    policy_path: ClassVar[tuple[str, ...]] = ("spec",)  # to `suspend`, `managedBy` and `schedulingPolicy`
    success_condition: ClassVar[str] = "Complete"  # in the status of a job that ended well
    set_in_trials: ClassVar[str] = r"(?!)"  # a pattern of the fields that `trial_spec` sets
    dropped_annotations: ClassVar[tuple[str, ...]] = ()  # those of the job that a trial must not have
    command_of_controller: ClassVar[Sequence[str]] = ()  # one that it acts on, so it takes no wrapper

    def __init__(self, manifest: Manifest, references: Sequence[Manifest] = ()) -> None:
        self.manifest = manifest
        self.references = list(references)

    # What each kind says.

    @abstractmethod
    def templates(self) -> list[PodSet]:
        """Every pod template, also one with no replicas, and the training ones in rank order.

        They are the manifest's own mappings. Raises InputError if it is not in shape to be read.
        """

    @abstractmethod
    def controller_env(self, rank: int | None = None, port: int | None = None) -> dict[str, str | None]:
        """The variables that the controller adds. None is a value that depends on the pod or the job's name.

        With a `port`, they are those of the pod of this rank in a job that meets on loopback.
        """

    @abstractmethod
    def check_spec(self) -> None:
        """Raise InputError if the controller could not run this job here."""

    @abstractmethod
    def trial_spec(self, hosts: Hosts) -> Manifest:
        """A copy of a clone's spec that starts at once, never restarts, and keeps its pods for their logs."""

    @abstractmethod
    def pod_hosts(self, job_name: str) -> tuple[Sequence[str], str]:
        """The pod sets as host names spell them, and the host of rank 0 in a job of this name."""

    @abstractmethod
    def name_limit(self) -> int:
        """The longest name from which the controller can make its pods' and Services' names."""

    @abstractmethod
    def replica_of(self, pod: Manifest) -> str | None:
        """Which of `replica_names` a pod of this job is; None for a pod that does not train."""

    @abstractmethod
    def is_finished(self, succeeded: frozenset[str]) -> bool:
        """Whether training is over once these replicas' training containers have exited with 0."""

    # What a kind may add.

    def authored_spec(self) -> Manifest:
        """A copy of the spec without what the server, the controller or a queue wrote outside the pods."""
        spec: Manifest = copied(self.spec)
        policy = dig({"spec": spec}, *self.policy_path) or {}
        policy.pop("suspend", None)
        if metadata.queue_of(self.manifest):
            policy.pop("managedBy", None)  # Kueue's webhook sets it again
        return spec

    def state(self) -> JobState:
        """What the manifest's `spec` and `status` say. Needs no references."""
        conditions = dig(self.manifest, "status", "conditions") or []
        holding = {
            each.get("type"): each.get("message") or "" for each in conditions if each.get("status") == "True"
        }
        if "Failed" in holding:  # an elastic job can have both
            return JobState("failed", holding["Failed"])
        if self.success_condition in holding:
            return JobState("succeeded", holding[self.success_condition])
        if dig(self.manifest, *self.policy_path, "suspend"):
            return JobState("suspended", holding.get("Suspended", ""))
        return JobState("active")

    def with_deadline(self, seconds: int) -> Self | None:
        """The trial with a limit that the cluster itself enforces; None if the kind has no such field.

        The kubelet counts from a pod's arrival on its node, so no time in a queue, and the log stays.
        """
        return self.with_pods(lambda each: limit_run_time(each.pod, seconds))

    def run_seconds(self) -> float | None:
        """How long a job that succeeded ran, by its status. Needs no references."""
        status = self.manifest.get("status") or {}
        began, ended = epoch(status.get("startTime")), epoch(status.get("completionTime"))
        if not began:  # some kinds have no times but those of their conditions
            conditions = status.get("conditions") or []
            changed = {each.get("type"): epoch(each.get("lastTransitionTime")) for each in conditions}
            began = changed.get("Suspended") or epoch(self.metadata.get("creationTimestamp"))
            ended = changed.get(self.success_condition)
        return ended - began if began and ended else None

    def pod_owners(self) -> list[tuple[Manifest, int]]:
        """The metadata of each batch Job that makes its pods, in this very manifest, with their number."""
        return []

    def subdomains(self) -> list[str]:
        """The headless Services under which its pods have their names. A trial's has the trial's name."""
        return []

    def owned_objects(self) -> list[tuple[Resource, Manifest]]:
        """What must be created with this trial, and goes with it."""
        return []

    def parent(self) -> str | None:
        """The KIND/NAME of the job whose controller made this one as a part of it. Needs no references."""
        return None

    def replica_choices(self, pod: Manifest) -> list[str]:
        """The replicas that a pod may be. There are several where a set's pods have no index."""
        name = self.replica_of(pod)
        return [name] if name else []

    def starting_replicas(self) -> list[str]:
        """Training has not begun before one of these has."""
        return self.replica_names()

    def details(self) -> list[str]:
        """For the plan: what else decides how the job runs."""
        return []

    def cautions(self) -> list[str]:
        """Where a trial or an edit rests on a guess, or may differ from the source."""
        return []

    def require_references(self) -> None:  # noqa: B027
        """Raise InputError if no trial can be built, since an object that it refers to was not read."""

    def check_served(self, served: Manifest) -> None:  # noqa: B027 (most kinds have nothing to check)
        """Raise InputError if the server's copy of this trial, or of a needed object, is not as planned."""

    def schema_summary(self, schema: Manifest) -> Manifest:
        """What to keep of the kind's OpenAPI schema, for a kind that wants it among its references."""
        return {}

    def check_knob(self, kind: CommandKind, target: str) -> None:  # noqa: B027
        """Raise InputError if the controller would keep this knob from the program."""

    def location_note(self, kind: CommandKind, target: str, program: str | None) -> str:
        """More words on where a knob in the command takes effect."""
        return ""

    def resolve_path(self, target: str) -> tuple[Manifest, field_paths.Path]:
        """A field's keys, and the manifest to set it in. Raises InputError if it cannot be tuned."""
        if re.fullmatch(self.set_in_trials, target):
            raise InputError(f"Every trial sets {target} itself, to stay harmless.", "Tune another field.")
        return self.manifest, field_paths.resolve_path(self.manifest, target, self.fields)

    # The job and its pods.

    @property
    def metadata(self) -> Manifest:
        return self.manifest.get("metadata") or {}

    @property
    def spec(self) -> Manifest:
        validation.check_metadata_shape(self.manifest.get("metadata"), "metadata")
        spec: Manifest = validation.shaped(self.manifest.get("spec"), dict, "spec")
        return spec

    @property
    def name(self) -> str:
        return str(self.metadata.get("name") or self.metadata.get("generateName") or "job").rstrip("-")

    def with_manifest(self, manifest: Manifest) -> Self:
        return type(self)(manifest, self.references)

    def copy(self) -> Self:
        return self.with_manifest(copied(self.manifest))

    def validate(self) -> None:
        """Raise InputError unless a trial could be made and run from this manifest."""
        if self.manifest.get("apiVersion") != self.resource.api_version:
            raise InputError(
                f"The job's apiVersion is {self.manifest.get('apiVersion')!r}.",
                f"A {self.resource.kind} needs `apiVersion: {self.resource.api_version}`.",
            )
        pods = sum(each.replicas for each in self.templates())
        if pods > MAX_NODES:
            raise InputError(f"The job has {pods} pods.", f"It can have at most {MAX_NODES}.")
        self.check_spec()
        for each in self.templates():
            validation.check_pod_values(each.pod, each.name)
        self.check_runs_here()

    def check_runs_here(self) -> None:
        if dig(self.manifest, *self.policy_path, "managedBy") == "kueue.x-k8s.io/multikueue":
            raise InputError(
                "MultiKueue runs this job's pods on another cluster, where their logs cannot be followed.",
                "Tune it on a worker cluster, with --context.",
            )

    def wanted_references(self) -> list[Reference]:
        """What must be fetched before the other methods are used."""
        templates = self.templates()
        return [
            *(kueue.admission_references(self.manifest) if self.owns_templates else ()),
            *config_map_references(each.pod for each in templates),
            *gpus.claim_references(each.pod for each in templates),
            *pod_groups.group_references(each.template for each in templates),
            *service_references((each.template for each in templates), metadata.NOT_OF_A_REPLICA),
        ]

    def needed_objects(self) -> list[Reference]:
        """The ConfigMaps, Secrets, claims and service accounts without which its pods cannot start."""
        return needed_by(each.pod for each in self.templates())

    def queue(self) -> str | None:
        """The Kueue queue that admits this job."""
        return metadata.queue_of(self.manifest)

    def gang_policy(self) -> Manifest:
        """The manifest's own mapping with the `queue` and `priorityClass` of its pod group, if it has one."""
        return dig(self.manifest, *self.policy_path, "schedulingPolicy") or {}

    def scheduler_queue(self) -> str | None:
        """For people: its queue, where a scheduler such as Volcano or KAI has pods wait their turn."""
        templates = [each.template for each in self.templates()]
        return pod_groups.queue_of(self.metadata, self.gang_policy(), templates)

    def priority_settings(self) -> PrioritySettings:
        templates = [each.template for each in self.templates()]
        return PrioritySettings(
            self.metadata, self.gang_policy(), templates, bool(self.queue()), self.owns_templates
        )

    def pod_selector(self) -> str:
        """A label selector for all pods of this job."""
        return f"{self.job_name_label}={self.name}"

    def pod_sets(self) -> list[PodSet]:
        """All pods that the job makes, with the training sets in rank order."""
        return [each for each in self.templates() if each.replicas]

    def replicas(self) -> dict[str, PodSet]:
        """The training pods by name, in rank order: `master-0`, `worker-0`, ..."""
        training = [each for each in self.pod_sets() if each.container]
        return {f"{each.name.lower()}-{index}": each for each in training for index in range(each.replicas)}

    def replica_names(self) -> list[str]:
        return list(self.replicas())

    def replica_containers(self) -> dict[str, str]:
        """The name of each replica's training container, in rank order."""
        return {name: str(pod_set.container) for name, pod_set in self.replicas().items()}

    def local_replicas(self, port: int) -> list[Replica]:
        """The training pods with the controller's variables, meeting on loopback at `port`."""
        raise InputError(
            f"The local backend cannot run this {self.resource.kind}.", "Run this job's trials on a cluster."
        )

    # Editing its pods.

    def with_training_pods(self, edit: Callable[[TrainingPod], None]) -> Self:
        """The job with `edit` made to each set of training pods. It takes effect, or raises InputError."""
        starters = {each.name for each in self._command_sets()}

        def edit_pod(pod_set: PodSet) -> None:
            container = pod_set.trainer
            may_wrap = (container.get("command") or ()) not in ((), self.command_of_controller)
            edit(TrainingPod(pod_set.name, pod_set.template, container, pod_set.name in starters, may_wrap))

        return self.with_pods(edit_pod, self._training_sets())

    def with_pods(self, edit: Callable[[PodSet], None], chosen: Sequence[PodSet] | None = None) -> Self:
        """The job with `edit` made to a copy of each pod set, or of the `chosen` ones."""
        edited = {}
        for pod_set in self.templates() if chosen is None else chosen:
            template = copied(pod_set.template)
            edit(replace(pod_set, template=template))
            if template != pod_set.template:
                edited[pod_set.name] = template
        return self.with_templates(edited) if edited else self.copy()

    def with_templates(self, edited: Mapping[str, Manifest]) -> Self:
        """The job with these pod templates, by pod set."""
        job = self.copy()
        for pod_set in job.templates():
            if pod_set.name in edited:
                overwrite(pod_set.template, edited[pod_set.name])
        return job

    def commands(self, program: str | None) -> list[TrainingCommand]:
        """Each container that starts the program."""
        injected = self.controller_env()
        commands = []
        for pod_set in self._command_sets():
            inputs = inputs_of(pod_set.template, pod_set.trainer, injected, self.references)
            editor = Editor(pod_set.trainer, inputs, program)
            commands.append(TrainingCommand(pod_set.name, editor, f"{pod_set.name}: "))
        return commands

    def with_commands(self, edit: Callable[[TrainingCommand], Editor], program: str | None) -> Self:
        """The job with the command, args and env that `edit` makes of each of `commands`."""
        job = self.copy()
        for index in range(len(job._command_sets())):
            command = job.commands(program)[index]  # anew, as pod sets may share a file
            edited = command.tried(edit)
            job = job._with_files_of(command, edited)
            overwrite(command.editor.container, edited.container)
        return job

    def with_copies(self, program: str | None, mount: Callable[[TrainingPod, str, str], None]) -> Self:
        """The job that reads the config files that the user gave by themselves.

        `mount` is to give a pod a text at a path.
        """
        if not any(each.get("kind") == BARE_FILE for each in self.references):
            return self
        copies: dict[str, dict[str, str]] = {}

        def repoint(command: TrainingCommand) -> Editor:
            editor, copies[command.pod_set] = with_copies_named(command.editor)
            return editor

        def mount_all(pod: TrainingPod) -> None:
            for path, text in copies.get(pod.name, next(iter(copies.values()))).items():
                mount(pod, path, text)

        job = self.with_commands(repoint, program)
        return job.with_training_pods(mount_all) if any(copies.values()) else job

    def _with_files_of(self, command: TrainingCommand, edited: Editor) -> Self:
        """The same manifest, with the edits to this command's mounted files in its references."""
        if edited.inputs.files == command.editor.inputs.files:
            return self
        pod = next(each.pod for each in self._command_sets() if each.name == command.pod_set)
        references = with_files(self.references, pod, command.editor.container, edited.inputs.files)
        return type(self)(self.manifest, references)

    def _training_sets(self) -> list[PodSet]:
        return [each for each in self.templates() if each.container]

    def computing_sets(self) -> list[PodSet]:
        """The training sets whose resources the program uses."""
        return [each for each in self._training_sets() if not each.only_launches]

    def _command_sets(self) -> list[PodSet]:
        return self._training_sets()

    # Knobs.

    def locate(self, kind: KnobKind, target: str, program: str | None = None) -> list[KnobLocation]:
        """Where a knob takes effect in each pod set. Raises InputError if it could not."""
        return KNOB_KINDS[kind].locate(self, target, program)

    def with_settings(self, settings: Sequence[Setting], program: str | None = None) -> Self:
        """The job with each setting in effect on every replica, and nothing else changed."""
        job = self.copy()
        # The size goes first, so that the counts that follow it never undo a knob.
        for setting in sorted(settings, key=lambda each: not KNOB_KINDS[each.kind].changes_spec):
            job = KNOB_KINDS[setting.kind].apply(job, setting.target, setting.text, program)
        return job

    def program_view(self, program: str | None = None) -> ProgramView:
        """What all training pod sets have in common. Never raises for a command that cannot be read."""
        commands = self.commands(program)
        return common_view([command.editor for command in commands], self.nproc(commands))

    def nproc(self, commands: Sequence[TrainingCommand]) -> int | None:
        """The processes on each node, where the job tells."""
        return None

    def locate_size(self, field: str, program: str | None) -> list[KnobLocation]:
        """For `nodes` or `nproc`."""
        raise self._fixed_size_error(field)

    def with_size(self, field: str, text: str, program: str | None) -> Self:
        raise self._fixed_size_error(field)

    def _fixed_size_error(self, field: str) -> InputError:
        return InputError(
            f"{field} cannot be tuned in this {self.resource.kind}.",
            "Tune the job's own field, by its path from 'spec.'.",
        )

    def locate_resource(self, field: str, program: str | None) -> list[KnobLocation]:
        """For `cpu`, `memory` or `gpu`."""
        locations = []
        for pod_set in self.computing_sets():
            location = resources.locate_resource(pod_set.trainer.get("resources"), field)
            locations.append(replace(location, where=f"{pod_set.name}: {location.where}"))
        return locations

    def with_resource(self, field: str, text: str) -> Self:
        def edit(each: PodSet) -> None:
            each.trainer["resources"] = resources.with_resource(each.trainer.get("resources"), field, text)

        return self.with_pods(edit, self.computing_sets())

    def locate_path(self, target: str) -> KnobLocation:
        return field_paths.locate_path(*self.resolve_path(target))

    def with_path(self, target: str, text: str, program: str | None) -> Self:
        manifest, path = self.resolve_path(target)
        return self.with_manifest(field_paths.with_path(manifest, path, text, self.fields))

    # Its copies: the clone, the job that `export` prints, and the steps that `trials` takes.

    def clone(self) -> Self:
        """The job as its author wrote it: no status, server fields, owners, GitOps or admission state."""
        manifest = {
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": metadata.authored_metadata(self.metadata),
            "spec": self.authored_spec(),
        }
        job = self.with_manifest(manifest)
        if not self.owns_templates:  # what a queue adds is then in the spec
            return job
        templates = {}
        for pod_set in self.templates():
            submitted = kueue.submitted_pod(self.manifest, pod_set.name, self.references)
            templates[pod_set.name] = kueue.authored_template(pod_set.template, submitted)
        return job.with_templates(templates)

    def hosts(self, source: str, new_name: str) -> Hosts:
        pod_sets, first = self.pod_hosts(new_name)
        return Hosts(
            source, new_name, pod_sets, first, singles=self.single_hosts, subdomains=self.subdomains()
        )

    def _with_isolated_pods(self, isolation: Isolation) -> Self:
        return self.with_templates(
            {each.name: isolation.template(each.template, each.container) for each in self.templates()}
        )

    def isolated(
        self, identity: TrialIdentity, protection: Protection, hosts: Hosts, program: str | None
    ) -> tuple[Manifest, SafetyNotes]:
        """This job with the edits to its pods that keep a trial from doing harm."""
        isolation = Isolation(identity, protection, hosts, self.controller_env(), self.references, program)
        job = self._with_isolated_pods(isolation)
        return job.manifest, isolation.notes()

    def as_export(self) -> Manifest:
        """The job with a `generateName`, ready for `kubectl create`."""
        clone = self.clone()
        # The server picks the name, so a command that names the job's own pods must learn it at run time.
        label = {"fieldRef": {"fieldPath": f"metadata.labels['{self.job_name_label}']"}}
        variable = {"name": f"{self.resource.kind.upper()}_NAME", "valueFrom": label}
        hosts = clone.hosts(self.name, f"$({variable['name']})")
        job = clone._with_hosts_from(variable, hosts).manifest
        job["metadata"] = metadata.export_metadata(job["metadata"], self.name, clone.name_limit())
        return job

    def _with_hosts_from(self, variable: Manifest, hosts: Hosts) -> Self:
        def edit(pod_set: PodSet) -> None:
            for container in all_containers(pod_set.pod):
                renamed = with_hosts_renamed(container, hosts)
                if renamed != container:
                    overwrite(container, renamed | {"env": [copied(variable), *(renamed.get("env") or [])]})

        return self.with_pods(edit)
