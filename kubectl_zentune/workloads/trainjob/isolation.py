"""Makes a trial's pods harmless with no more than a TrainJob may change in its runtime.

That is the trainer's command and env, and of the rest only mounts, volumes, labels and some variables.
"""

import re
from dataclasses import replace

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.isolate import Isolation
from kubectl_zentune.isolation.network import check_places, refuse, upload_of_image, without_uploads
from kubectl_zentune.isolation.outputs.redirect import OutputRedirect
from kubectl_zentune.isolation.pod_labels import relabel
from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed
from kubectl_zentune.isolation.volumes import SCRATCH, Mounts
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, as_text, container_named, copied, normal_path
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.jobs.trial import SafetyNotes, TrialIdentity
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.abilities import share_scratch
from kubectl_zentune.workloads.kueue import authored_template
from kubectl_zentune.workloads.trainjob.ml_policy import operator_env
from kubectl_zentune.workloads.trainjob.overrides import FIXED_ENV, V2_0, mount_at, override_for
from kubectl_zentune.workloads.trainjob.resolved import ReplicatedJob, ResolvedTrainJob
from kubectl_zentune.workloads.trainjob.runtime import CONTAINER, INITIALIZERS

_MOVED_PATH = re.compile(rf"{SCRATCH}(/[^\s\"';]*)")


class RuntimeIsolation:
    """Afterwards `training_container` and `overrides` hold the edits."""

    def __init__(
        self,
        view: ResolvedTrainJob,
        identity: TrialIdentity,
        protection: Protection,
        hosts: Hosts,
        program: str | None,
    ) -> None:
        self._view, self._identity, self._hosts = view, identity, hosts
        self._fixed_labels: list[str] = []
        protection = replace(protection, scratch=(*protection.scratch, *self._torchtune_outputs()))
        self._isolation = Isolation(
            identity,
            protection,
            hosts,
            operator_env(view),
            view.references,
            program,
            can_edit_pod=False,
            may_carry_files=view.release != V2_0,
        )
        self.overrides: dict[str, Manifest] = {}
        isolated = {}
        for job in view.jobs:
            container = CONTAINER if job is view.main else None
            template = self._isolation.template(authored_template(self._reachable(job)), container)
            isolated[job.name] = replace(view.pod_set(job), template=template)
        for job in view.jobs:
            edited = isolated[job.name].template
            if job is not view.main and job in view.training():  # mpirun starts the program there too
                share_scratch(view.pod_set(view.main), isolated[view.main.name], isolated[job.name])
            for old, new in zip(all_containers(job.pod), all_containers(edited["spec"]), strict=True):
                if old is view.container:
                    self.training_container = _unbuffered(new)
                else:
                    self._check_fixed(job, old, Mounts.of(edited["spec"], new))
            self.overrides[job.name] = override_for(job.template, edited, view.release)

    def notes(self) -> SafetyNotes:
        notes, labels = self._isolation.notes(), ", ".join(dict.fromkeys(self._fixed_labels))
        if not labels:
            return notes
        note = "Trainer 2.0 cannot change pod labels, so a Service with this selector may select trials too"
        return replace(notes, unprotected=(f"{note}: {labels}.", *notes.unprotected))

    def _torchtune_outputs(self) -> list[str]:
        """Trainer copies `output_dir` from the runtime's command, where it cannot be changed."""
        view = self._view
        words = map(as_text, view.inherited.get("command") or []) if view.is_torchtune else ()
        paths = [normal_path(word.partition("=")[2]) for word in words if word.startswith("output_dir=")]
        return [path for path in paths if Mounts.of(view.main.pod, view.container).is_persistent(path)]

    def _reachable(self, job: ReplicatedJob) -> Manifest:
        """The job's template without the parts that cannot be changed."""
        template: Manifest = copied(job.template)
        trainer = container_named(template["spec"], CONTAINER) if job is self._view.main else None
        for container in all_containers(template["spec"]):
            if container is not trainer:
                for key in ("command", "args", "envFrom"):
                    container.pop(key, None)
                entries = [] if container.get("name") in FIXED_ENV else container.get("env") or []
                container["env"] = [entry for entry in entries if not entry.get("valueFrom")]
        if self._view.release == V2_0:
            self._fixed_labels += relabel(copied(template), self._identity, self._view.references)
            template.pop("metadata", None)
        return template

    def _check_fixed(self, job: ReplicatedJob, container: Manifest, mounts: Mounts) -> None:
        """For a container whose command is the runtime's. `mounts` are the trial's."""
        who = f"container '{container.get('name')}' of the {self._view.runtime}"
        editor = Editor(container)
        if with_hosts_renamed(_command_of(container), self._hosts) != _command_of(container):
            raise InputError(
                f"A trial would reach the source's pods: the {who} names them, and cannot be changed.",
                "Let that container take the address from a variable.",
            )
        is_open = self._isolation.is_open
        _, uploads, unreached = without_uploads(editor, is_open)
        refuse(who, [*uploads, *unreached, *filter(None, [upload_of_image(container, is_open)])])
        is_sidecar = container.get("restartPolicy") == "Always" or (
            job is self._view.main and container in job.pod["containers"]
        )
        check_places(editor, who, is_open, trains=False, is_sidecar=is_sidecar)
        was = Mounts.of(job.pod, container)
        written = _MOVED_PATH.findall(OutputRedirect(editor, mounts).editor.command_text)
        is_initializer = container.get("name") == job.step and job.step in INITIALIZERS
        if is_initializer:
            written.append(f"/workspace/{INITIALIZERS[job.step or '']}")
            written += [
                each["mountPath"] for each in container.get("volumeMounts") or [] if _is_workspace(each)
            ]
        for path in map(normal_path, written):
            if mounts.is_read_only(path) and not was.is_read_only(path):
                volume = mount_at(container, str(mounts.holding(path))).get("name")
                way_out = "" if is_initializer else f", or give it an empty folder with --scratch {path}"
                raise InputError(
                    f"The {who} writes to the volume '{volume}', which trials share with the source, "
                    "and a TrainJob cannot send it elsewhere.",
                    f"Allow that with --writable {volume}{way_out}.",
                )


def _unbuffered(container: Manifest) -> Manifest:
    """Trainer does not set this, and a metric that waits in a buffer has the wrong time."""
    if any(entry.get("name") == "PYTHONUNBUFFERED" for entry in container.get("env") or []):
        return container
    return Editor(container).with_env_entry("PYTHONUNBUFFERED", "1").container


def _command_of(container: Manifest) -> Manifest:
    keys = ("command", "args", "env") if container.get("name") in FIXED_ENV else ("command", "args")
    return {key: container[key] for key in keys if container.get(key)}


def _is_workspace(mount: Manifest) -> bool:
    return mount.get("name") == "initializer" and "mountPath" in mount
