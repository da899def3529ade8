"""What only some kinds of job can do. An adapter inherits from each that applies to it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed
from kubectl_zentune.isolation.volumes import mount_empty_folder
from kubectl_zentune.knobs import sizing
from kubectl_zentune.knobs.base import TrainingCommand
from kubectl_zentune.knobs.sizing import Size, WrittenCount, count_text
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import copied, normal_path, section
from kubectl_zentune.model.jobs.pods import Manifest, PodSet
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.validation import check_pod_template
from kubectl_zentune.workloads.base import Replica, Workload


class RunsLocally(Workload):
    """Its pods need no more from the controller than `controller_env`."""

    def pod_marks(self, pod_set: str, number: int) -> dict[str, str]:
        """The labels and annotations that the controller gives this pod of a set, for the downward API."""
        return {}

    def local_replicas(self, port: int) -> list[Replica]:
        replicas = []
        for rank, (name, pod_set) in enumerate(self.replicas().items()):
            env = {key: value or "" for key, value in self.controller_env(rank, port).items()}
            template = copied(pod_set.template)
            marks = self.pod_marks(pod_set.name, int(name.rpartition("-")[2]))
            for key in ("labels", "annotations"):
                section(template, "metadata", key).update(marks)
            replicas.append(Replica(name, replace(pod_set, template=template), env))
        return replicas


class Resizable(Workload):
    """`nodes` and `nproc` can be tuned. The adapter sets its fields, and the counts in commands follow."""

    def node_count(self) -> int | None:
        """None for a placeholder."""
        return sum(each.replicas for each in self.computing_sets())

    @abstractmethod
    def controller_nproc(self, editor: Editor) -> int | None:
        """The processes on each node, for a command that does not count them itself."""

    def size_location(self, field: str) -> str:
        """For people: where the spec holds `nodes` or `nproc`."""
        nodes, nproc = self.fields.size_paths
        return nproc if field == "nproc" else f"{nodes}, with the counts that depend on it"

    @abstractmethod
    def _set_node_count(self, count: int) -> None:
        """Changes this job, which is a copy."""

    @abstractmethod
    def _set_nproc(self, text: str, commands: Sequence[TrainingCommand]) -> None:
        """Likewise, to a count or a word of `AUTOMATIC`. Refuses where a command would not follow it."""

    def written_nproc(self, command: TrainingCommand) -> WrittenCount | None:
        return sizing.written_nproc(command.editor, self.node_count())

    def nproc(self, commands: Sequence[TrainingCommand]) -> int | None:
        counts = {self._nproc_of(command) for command in commands}
        return counts.pop() if len(counts) == 1 else None

    def locate_size(self, field: str, program: str | None) -> list[KnobLocation]:
        if field == "nodes":
            return [KnobLocation(self.size_location(field), count_text(self.node_count()))]
        self.with_size(field, PROBE, program)
        locations = []
        for command in self.commands(program):
            written = self.written_nproc(command)
            where = written.where if written else self.size_location(field)
            locations.append(KnobLocation(command.prefix + where, count_text(self._nproc_of(command))))
        return locations

    def with_size(self, field: str, text: str, program: str | None) -> Self:
        job, commands, old_nodes = self.copy(), self.commands(program), self.node_count()
        nodes, nproc = old_nodes, None
        if field == "nodes":
            nodes = sizing.checked_count(field, text)
            if nodes != old_nodes or not self.owns_templates:  # a runtime that is not at hand may differ
                job._set_node_count(nodes)
        else:
            nproc = None if text in sizing.AUTOMATIC else sizing.checked_count(field, text)
            if nproc is None and any(map(self.written_nproc, commands)):
                raise InputError(
                    f"nproc cannot be '{text}' where the command counts processes.", "Give a number."
                )
            job._set_nproc(text, commands)
        old_nprocs = {command.pod_set: self._nproc_of(command) for command in commands}

        def follow(command: TrainingCommand) -> Editor:
            # A pod set that the new size added is a copy of the first.
            old = old_nprocs.get(command.pod_set, old_nprocs[commands[0].pod_set])
            return sizing.resized(command.editor, Size(old_nodes, old), Size(nodes, nproc or old))

        return self.with_manifest(job.manifest).with_commands(follow, program)

    def _nproc_of(self, command: TrainingCommand) -> int | None:
        written = self.written_nproc(command)
        return written.count if written else self.controller_nproc(command.editor)


class HasEntryPoint(Workload):
    """One command starts the program, however many pod sets train.

    Where it `runs_elsewhere`, the first pod set launches its processes in other pods. Those have the volumes
    and not the command, so `entry_point` is a copy that has both.
    """

    may_wrap_entry_point: ClassVar[bool] = True

    @abstractmethod
    def entry_point(self) -> PodSet:
        """The pod set whose training container has that command, as it runs."""

    @abstractmethod
    def with_entry_point(self, container: Manifest) -> Manifest:
        """The job in which that container has this one's command, args and env."""

    @abstractmethod
    def with_remote_entry_point(self, old: Manifest, new: Manifest, wrapper: Sequence[str]) -> Self:
        """As `with_entry_point`, for a trial: the wrapper and each changed variable reach every process."""

    def runs_elsewhere(self) -> bool:
        return True

    def commands(self, program: str | None) -> list[TrainingCommand]:
        return [replace(command, prefix="") for command in super().commands(program)]

    def with_commands(self, edit: Callable[[TrainingCommand], Editor], program: str | None) -> Self:
        [command] = self.commands(program)
        edited = command.tried(edit)
        return self._with_files_of(command, edited).with_manifest(self.with_entry_point(edited.container))

    def _command_sets(self) -> list[PodSet]:
        return [self.entry_point()]

    def _with_hosts_from(self, variable: Manifest, hosts: Hosts) -> Self:
        def edit(command: TrainingCommand) -> Editor:
            container = command.editor.container
            renamed = with_hosts_renamed(container, hosts)
            if renamed != container:
                renamed["env"] = [*(renamed.get("env") or []), variable]
            return Editor(renamed)

        return self.with_commands(edit, None)

    def starting_replicas(self) -> list[str]:
        replicas = self.replicas()
        first = next(iter(replicas.values()))
        return [name for name, pod_set in replicas.items() if pod_set is first]

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        """Pods that only serve a launcher never exit by themselves."""
        return succeeded.issuperset(self.starting_replicas())

    def with_training_pods(self, edit: Callable[[TrainingPod], None]) -> Self:
        if not self.runs_elsewhere():
            return super().with_training_pods(edit)

        def edit_host(host: PodSet) -> None:
            own = copied(host.trainer)
            edit(TrainingPod(host.name, host.template, host.trainer, False, may_wrap_command=False))
            take_command(host.trainer, own)

        job, entry = self.with_pods(edit_host, self._hosting_sets()), self._entry_point_to_edit()
        container = entry.trainer
        old, command = copied(container), container.get("command") or []
        may_wrap = self.may_wrap_entry_point and bool(command)
        edit(TrainingPod(entry.name, entry.template, container, True, may_wrap, is_remote=True))
        words = container.get("command") or []
        wrapper = words[: len(words) - len(command)]
        if wrapper:
            container["command"] = words[len(wrapper) :]
        return job.with_remote_entry_point(old, container, wrapper)

    def _entry_point_to_edit(self) -> PodSet:
        entry = self.entry_point()
        return replace(entry, template=copied(entry.template))

    def _hosting_sets(self) -> list[PodSet]:
        """Those in which a process of the program may run."""
        return self._training_sets()

    def _with_isolated_pods(self, isolation: Isolation) -> Self:
        entry = self.entry_point()
        template = isolation.template(entry.template, entry.container)  # first, as it may edit files
        job, isolated = super()._with_isolated_pods(isolation), replace(entry, template=template)
        for host in job._hosting_sets():
            share_scratch(entry, isolated, host)
        return job.with_remote_entry_point(entry.trainer, isolated.trainer, ())


def share_scratch(entry: PodSet, isolated: PodSet, host: PodSet) -> None:
    """Changes `host`: it gets the empty folders to which isolation sent the entry point's output."""
    had = {each.get("name") for each in entry.pod.get("volumes") or []}
    scratch = {each["name"] for each in isolated.pod.get("volumes") or [] if "emptyDir" in each} - had
    for mount in isolated.trainer.get("volumeMounts") or []:
        if mount.get("name") in scratch:
            path, part = normal_path(mount["mountPath"]), mount.get("subPath", "")
            mount_empty_folder(host.pod, host.trainer, path, mount["name"], part)


def first_container_set(name: str, replicas: int, template: Any, path: str) -> PodSet:
    """For the MPI Operator and KubeRay, which run their own programs in a pod's first container."""
    check_pod_template(template, path)
    return PodSet(name, replicas, template, template["spec"]["containers"][0]["name"])


def take_command(container: Manifest, source: Manifest) -> None:
    """Changes `container`: it gets the command, args and env of `source`."""
    for key in ("command", "args", "env"):
        if key in source:
            container[key] = copied(source[key])
        else:
            container.pop(key, None)
