"""Turns a pod template into a trial's: one that can run beside the source and harm nothing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kubectl_zentune.commands.container import ContainerInputs
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.source_text import Uneditable
from kubectl_zentune.isolation import network, sharing, volumes
from kubectl_zentune.isolation.outputs.redirect import OutputRedirect, uses_path
from kubectl_zentune.isolation.pod_groups import leave_group
from kubectl_zentune.isolation.pod_labels import relabel
from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed, with_own_rendezvous
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, copied, normal_path, overwrite
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.jobs.trial import SafetyNotes, TrialIdentity
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods.carried_files import carry_file, fits_a_pod
from kubectl_zentune.pods.config_maps import inputs_of
from kubectl_zentune.probe.writes import host_and_port, is_allowed

GRACE_SECONDS = 1  # a trial has nothing to save, and its devices are wanted back

_PROTECTED = {
    "read-only": "Read-only volumes: {}.",
    "overlaid": "What a trial writes in these folders lands in its own scratch: {}.",
    "moved": f"Sent to an empty folder below {volumes.SCRATCH}: {{}}.",
    "scratch": "An empty folder at: {}.",
    "memory": "/dev/shm is the trial's own and starts empty, where the job has the node's.",
    "unshared": "Left out, as it reaches beyond the pod: {}.",
    "fence": "Writes over the network are held back, where Python's clients or the usual tools make them.",
    "tracking": "Told to stay offline: {}.",
    "uploads": "Uploads are off: {}.",
    "rendezvous": "Pods meet at the trial's own address, not the source's.",
    "labels": "So that no Service of the source selects a trial, these pod labels get its name: {}.",
}
_UNPROTECTED = {
    "writable": "Trials can write to the volumes: {}.",
    "stuck": "Could not be sent to an empty folder: {}. For a path, use --scratch PATH.",
    "resumes": "Trials may start from the source's checkpoint: {}.",
    "still on": "Could not be turned off: {}.",
    "unread": "The command cannot be read ({}), so its outputs are not redirected.",
    "hidden": "Addresses and paths that come from envFrom cannot be seen.",
    "no queue": "The pod group {} was not read, so trials, which leave it, may not be in its queue.",
    "allowed": "Trials may send any request to: {}.",
    "others": "Only the uploads that their commands show are off in the containers: {}.",
    "bare": "A Python started with -I, -E, -S, `env -i` or `sudo` has no probe: none of its writes is held.",
    "network": "Writes that are not HTTP, or that other native code makes, are not held back.",
}
_ON_THIS_MACHINE = (
    "Commands run as you, with no container: outside the job's volumes they can write wherever you can. "
    "There only Python's own writes are kept in scratch, only with the probe, and not those to temporary "
    "folders or ~/.cache."
)
_OF_THE_NETWORK = ("fence", "bare", "allowed", "network", "tracking", "uploads", "still on")
# These hold on this machine too.
_OF_THE_COMMAND = ("read-only", "writable", "moved", "stuck", "unread", *_OF_THE_NETWORK)
_REPEATED = (
    "The init container '{}' finds an empty folder at {}, so each trial repeats its work. To spare that, let "
    "it exit at once where the volume has its files, as in `[ -d FOLDER ] || ...`."
)


@dataclass
class Isolation:
    """Makes one trial's pod templates, and collects what the plan says about them."""

    identity: TrialIdentity
    protection: Protection
    hosts: Hosts
    injected: Mapping[str, str | None]  # the operator's variables for the trial
    references: Sequence[Manifest] = ()
    program: str | None = None
    can_edit_pod: bool = True  # not so where only volumes, mounts, variables and labels can change
    may_carry_files: bool = True  # in the pods' annotations
    _edited: dict[tuple[str, str], str] = field(default_factory=dict)  # by a file's path and old text
    _noted: dict[str, dict[str, None]] = field(default_factory=lambda: {"network": {}})  # by topic, in order

    def template(self, source: Manifest, training: str | None) -> Manifest:
        """A trial's copy of a pod template, in which the container named `training` trains."""
        template: Manifest = copied(source)
        pod = template["spec"]
        if not self.identity.local_folder:
            sharing.check_claims(pod)
        if sharing.own_shared_memory(pod, volumes.opened_volumes(pod, self.protection.writable)):
            self._noted["memory"] = {}
        if self.can_edit_pod:
            self._note("unshared", sharing.unshare(template))
        self._note("shared", sharing.still_shared(template))
        self._note("shared", sharing.shared_devices(template, self.references))
        self._note("no queue", leave_group(template, self.references))
        self._note("labels", relabel(template, self.identity, self.references))
        before = [volumes.Mounts.of(pod, container) for container in all_containers(pod)]
        closed, opened = volumes.make_read_only(pod, self.protection.writable)
        self._note("read-only", closed)
        self._note("writable", opened)
        self._note("allowed", self.protection.allow_writes)
        if self.protection.has_fence:
            self._noted["fence"] = {}
        for container, source_mounts in zip(list(all_containers(pod)), before, strict=True):
            if container.get("name") != training and not self._may_run(template, container, training):
                continue
            self._protect(template, container, source_mounts, is_training=container.get("name") == training)
        pod["terminationGracePeriodSeconds"] = GRACE_SECONDS
        return template

    def notes(self) -> SafetyNotes:
        void = {"fence", "overlaid"} if "bare" in self._noted else set()

        def sentences(wording: Mapping[str, str]) -> tuple[str, ...]:
            return tuple(
                text.format(", ".join(self._noted[key]))
                for key, text in wording.items()
                if key in self._noted.keys() - void
                and (key in _OF_THE_COMMAND or not self.identity.local_folder)
            )

        shared = [_ON_THIS_MACHINE] if self.identity.local_folder else self._noted.get("shared", ())
        unprotected = (*shared, *sentences(_UNPROTECTED))
        return SafetyNotes(sentences(_PROTECTED), unprotected, tuple(self._noted.get("guesses", ())))

    def is_open(self, address: str) -> bool:
        """Whether trials may write there."""
        is_own = host_and_port(address)[0].startswith(f"{self.identity.name}-")
        return is_own or is_allowed(address, self.protection.allow_writes)

    def _may_run(self, template: Manifest, container: Manifest, training: str | None) -> bool:
        """For a container that gets no fence. One that only uploads is taken out of the pod."""
        pod, name = template["spec"], str(container.get("name"))
        key = "containers" if container in pod["containers"] else "initContainers"
        upload = network.upload_of_image(container, self.is_open)
        if upload and pod["containers"] != [container]:
            pod[key] = [each for each in pod[key] if each is not container]
            self._note("uploads", [f"{upload} (the container '{name}' is left out)"])
            return False
        self._note("others", [name])
        is_sidecar = container.get("restartPolicy") == "Always" or (key == "containers" and bool(training))
        if not (is_sidecar and self.identity.local_folder):  # where sidecars do not run
            editor, who = Editor(container, self._inputs(template, container)), f"container '{name}'"
            network.refuse(who, network.without_uploads(editor, self.is_open)[2])
            network.check_places(editor, who, self.is_open, trains=False, is_sidecar=is_sidecar)
        return True

    def _note(self, topic: str, items: Iterable[str]) -> None:
        for item in items:
            self._noted.setdefault(topic, {})[item] = None

    def _protect(
        self, template: Manifest, container: Manifest, source_mounts: volumes.Mounts, *, is_training: bool
    ) -> None:
        pod = template["spec"]
        inputs = self._inputs(template, container)
        program = self.program if is_training else None
        overwrite(container, with_hosts_renamed(container, self.hosts))
        by_name = self._mount_asked_folders(pod, container, Editor(container, inputs, program), is_training)
        editor = Editor(container, inputs, program)
        if is_training:
            # Where a launcher starts the program, these pods read its files and name none of them.
            files = {path: self._edited.get((path, text), text) for path, text in inputs.files.items()}
            editor = self._as_trainer(Editor(container, replace(inputs, files=files), program))
        # In the trainer, the fence tells at run time whether a local port is the program's own.
        editor, stopped, failed = network.without_uploads(
            editor, lambda address: self.is_open(address) or (is_training and network.is_local(address))
        )
        self._note("uploads", stopped)
        self._note("still on", failed)
        mounts = volumes.Mounts.of(pod, container, source_mounts.read_only)
        folder = self.identity.local_folder
        if folder:
            mounts = mounts.on_this_machine()
        redirect = OutputRedirect(editor, mounts, by_name, trains=is_training, start_folder=folder)
        if redirect.moved and any(container is each for each in pod.get("initContainers") or []):
            self._note("guesses", [_REPEATED.format(container.get("name"), ", ".join(redirect.moved))])
        self._note("guesses", redirect.guesses)
        self._note("moved", redirect.moved)
        self._note("stuck", redirect.stuck)
        self._note("resumes", redirect.resumes)
        overwrite(container, redirect.editor.container)
        for path, text in redirect.editor.inputs.files.items():
            if text != inputs.files[path]:
                carry_file(template, container, path, text)
                self._edited[path, inputs.files[path]] = text
        overlaid = sorted(mounts.read_only - mounts.read_only_in_source) if is_training else []
        self._note("overlaid", overlaid)
        if overlaid or folder or redirect.folders or volumes.SCRATCH in str(container):
            volumes.mount_scratch(pod, container, redirect.folders)

    def _inputs(self, template: Manifest, container: Manifest) -> ContainerInputs:
        inputs = inputs_of(template, container, self.injected, self.references)
        files = {path: text for path, text in inputs.files.items() if path.startswith("/")}
        fixed = [path for path, text in files.items() if not (self.may_carry_files and fits_a_pod(text))]
        return replace(inputs, files=files, may_edit_scripts=True, fixed=frozenset(fixed))

    def _mount_asked_folders(
        self, pod: Manifest, container: Manifest, editor: Editor, is_training: bool
    ) -> list[str]:
        """Mounts each --scratch folder. Returns those that are moved by name instead."""
        mounts = volumes.Mounts.of(pod, container)
        by_name = []
        for index, path in enumerate(map(normal_path, self.protection.scratch)):
            # A mount inside a read-only volume starts only if its folder exists there.
            if mounts.is_read_only(path) and mounts.holding(path) != path and uses_path(editor, path):
                by_name.append(path)
                self._note("moved", [path])
            elif is_training or mounts.is_persistent(path):
                volumes.mount_empty_folder(pod, container, path, f"{volumes.SCRATCH_VOLUME}-{index}")
                self._note("scratch", [path])
        return by_name

    def _as_trainer(self, editor: Editor) -> Editor:
        if editor.trace.problem:
            self._note("unread", [editor.trace.problem])
        if editor.container.get("envFrom"):
            self._noted["hidden"] = {}
        if network.evades_probe(editor):
            self._noted["bare"] = {}
        self._noted["rendezvous"] = {}
        try:
            editor = with_own_rendezvous(editor, self.hosts)
        except Uneditable as error:
            raise InputError(
                f"A trial would join the source's rendezvous. Its address must stay, because {error}.",
                "Let the script take the address from $MASTER_ADDR, or from the container's env.",
            ) from None
        network.check_places(editor, "training container", self.is_open, trains=True, is_sidecar=False)
        editor, stopped, failed = network.without_tracking(network.with_fence_in_reach(editor))
        self._note("tracking", stopped)
        self._note("still on", failed)
        for name, value in self.identity.env.items():
            editor = editor.with_env_entry(name, value)
        return editor
