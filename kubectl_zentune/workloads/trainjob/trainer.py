"""Knobs of a TrainJob. They edit the resolved container, and the result is written into `spec.trainer`."""

from __future__ import annotations

from dataclasses import replace

from kubectl_zentune.commands.container import insert_env_entry
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.knobs import container, field_paths, sizing
from kubectl_zentune.knobs.resources import RESOURCE_FIELDS, locate_resource, resource_key, with_resource
from kubectl_zentune.knobs.sizing import AUTOMATIC, Size, as_count, count_text
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting
from kubectl_zentune.model.manifests import as_text, copied, dig, section
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.pods.config_maps import inputs_of
from kubectl_zentune.workloads.trainjob.ml_policy import TORCHTUNE_OWNS, check_lengths, nproc_of, operator_env
from kubectl_zentune.workloads.trainjob.resolved import TORCHTUNE, ResolvedTrainJob
from kubectl_zentune.workloads.trainjob.versions import V2_2, V2_3

_SIZES = {"spec.trainer.numNodes": "nodes", "spec.trainer.numProcPerNode": "nproc"}
_SCHEMA = {"spec": "trainer", "spec.trainer": "image numNodes numProcPerNode resourcesPerNode"}
_NOT_TUNABLE = ("spec.suspend", "spec.managedBy", "spec.runtimeRef")
_RESOURCES = "spec.trainer.resourcesPerNode"


def editor_for(view: ResolvedTrainJob, program: str | None) -> Editor:
    inputs = inputs_of(view.main.pod, view.container, operator_env(view), view.references)
    return Editor(view.container, inputs, program)


def with_container(view: ResolvedTrainJob, edited: Manifest) -> Manifest:
    """The job whose training container has this command and env. What is unchanged stays where it is."""
    manifest: Manifest = copied(view.manifest)
    old, lists = view.container, {key: edited.get(key) or [] for key in ("command", "args")}
    if view.is_torchtune:
        if lists["command"][: len(TORCHTUNE)] != TORCHTUNE:
            raise InputError("Trainer writes a TorchTune job's command itself.", "Tune its args with --arg.")
        lists = {"args": lists["command"][len(TORCHTUNE) :] + lists["args"]}
    elif old.get("args") and not lists["args"] and view.inherited.get("args") and len(lists["command"]) > 1:
        # A Go client, such as Kueue, drops an empty list, and the runtime's args would be back.
        lists = {"command": lists["command"][:-1], "args": lists["command"][-1:]}
    changed = {key: words for key, words in lists.items() if words != (old.get(key) or [])}
    entries = [entry for entry in edited.get("env") or [] if entry not in (old.get("env") or [])]
    if changed or entries:
        trainer = section(manifest, "spec", "trainer")
        for key, words in changed.items():
            trainer[key] = copied(words) if view.trainer.get(key) else list(map(as_text, words))
        for entry in entries:
            _put_variable(trainer, copied(entry))
        check_lengths(trainer)
    return manifest


def _put_variable(trainer: Manifest, entry: Manifest) -> None:
    own = trainer["env"] = trainer.get("env") or []
    names = [each.get("name") for each in own]
    if entry.get("name") in names:
        own[names.index(entry.get("name"))] = entry
    else:
        insert_env_entry(own, entry)


class TrainJobKnobs:
    """Finds and sets the knobs of one job. Its methods return new manifests."""

    def __init__(self, view: ResolvedTrainJob, program: str | None) -> None:
        self._view, self._program = view, program
        self._editor = editor_for(view, program)
        self._written = sizing.written_nproc(self._editor, view.nodes)

    def nproc(self) -> int | None:
        if self._written:
            return self._written.count
        is_followed = self._view.policy == "mpi" or sizing.follows_operator(self._editor)
        return as_count(nproc_of(self._view)) if is_followed else None

    def locate(self, kind: KnobKind, target: str) -> KnobLocation:
        view, target = self._view, _SIZES.get(target, target) if kind == "field" else target
        if kind != "field":
            return self._locate_in_container(kind, target)
        if target == "nodes":
            return KnobLocation(
                "spec.trainer.numNodes, with the counts that depend on it", count_text(view.nodes)
            )
        if target == "nproc":
            self._with_nproc("1")
            where = self._written.where if self._written else "spec.trainer.numProcPerNode"
            return KnobLocation(where, count_text(self.nproc()))
        if target not in RESOURCE_FIELDS:
            manifest, path = self._path(target)
            return field_paths.locate_path(manifest, path)
        self._own_resources()
        location = locate_resource(view.container.get("resources"), target)
        where = f"{location.where}, in {_RESOURCES}"
        counts = {
            self._resolved(self._with_resource(target, text)).nproc()
            for text in ("2", "3") * (target == "cpu")
        }
        where += "; with no numProcPerNode, each CPU gets a process of its own" * (len(counts) > 1)
        return replace(location, where=where)

    def with_setting(self, setting: Setting) -> Manifest:
        if setting.kind != "field":
            self._check_reachable(setting.kind, setting.target)
            return with_container(self._view, container.with_knob(self._editor, setting).container)
        target, text = _SIZES.get(setting.target, setting.target), setting.text
        if target in ("nodes", "nproc"):
            return self._with_nodes(text) if target == "nodes" else self._with_nproc(text)
        if target in RESOURCE_FIELDS:
            return self._with_resource(target, text)
        return field_paths.with_path(*self._path(target), text)

    def _locate_in_container(self, kind: KnobKind, target: str) -> KnobLocation:
        view = self._view
        self._check_reachable(kind, target)
        location = container.locate_knob(self._editor, kind, target)
        where = f"{view.main.name}: {location.where}"
        for text in ("true", "false") if kind == "switch" else ("1",):
            trainer = dig(self.with_setting(Setting(kind, target, text)), "spec", "trainer") or {}
            taken = [k for k in ("command", "args") if view.inherited.get(k) and not view.trainer.get(k)]
            copies = [key for key in taken if key in trainer]
            if copies:
                where += f", in a copy of the runtime's {' and '.join(copies)}"
                break
        if kind == "env" and view.policy == "mpi" and not target.startswith("OMPI_"):
            is_passed = f"-x {target}" in self._editor.command_text
            where += "" if is_passed else f"; other nodes see it only if mpirun gets -x {target}"
        return replace(location, where=where)

    def _check_reachable(self, kind: KnobKind, target: str) -> None:
        view = self._view
        if kind != "env" and not (view.trainer.get("command") or view.trainer.get("args")):
            view.runtime.require(" for its command")
        if kind == "arg" and view.is_torchtune and target in TORCHTUNE_OWNS:
            raise InputError(f"Trainer takes {target} from the runtime alone.", "Tune another argument.")

    def _with_nodes(self, text: str) -> Manifest:
        view, count = self._view, sizing.checked_count("nodes", text)
        if count == view.nodes and view.runtime.origin == "found":
            return dict(copied(view.manifest))
        if count == 1 and view.launcher_is_node:
            raise InputError(
                "With this MPI runtime, one node would run as two: the launcher and a worker.",
                "Start the range of nodes at 2.",
            )
        return self._with_commands(self._with_trainer("numNodes", count), count, None)

    def _with_nproc(self, text: str) -> Manifest:
        view = self._view
        if text in AUTOMATIC and (self._written or (text != "auto" and view.release >= V2_2)):
            where = "where the command counts processes" if self._written else "since Trainer 2.2"
            raise InputError(f"nproc cannot be '{text}' {where}.", "Give a number.")
        count = None if text in AUTOMATIC else sizing.checked_count("nproc", text)
        if not self._written and view.policy not in ("torch", "mpi", "flux"):
            raise InputError(
                f"nproc would do nothing: the {view.runtime} has no torch or MPI policy.",
                "Write the count into the command, as in `torchrun --nproc-per-node=2`.",
            )
        is_passed_on = view.policy != "torch" or view.runtime.origin == "missing"
        if not (self._written or is_passed_on or sizing.follows_operator(self._editor)):
            raise sizing.no_launcher_error()
        manifest: Manifest = copied(view.manifest)
        if view.trainer.get("numProcPerNode") is not None or not (self._written and self._written.count):
            manifest = self._with_trainer("numProcPerNode", count or text)
            if not count and view.release >= V2_2:
                del manifest["spec"]["trainer"]["numProcPerNode"]
        return self._with_commands(manifest, view.nodes, count)

    def _with_commands(self, manifest: Manifest, nodes: int | None, nproc: int | None) -> Manifest:
        after, old = self._resolved(manifest), Size(self._view.nodes, self.nproc())
        edited = sizing.resized(after._editor, old, Size(nodes, nproc or old.nproc))
        return with_container(after._view, edited.container)

    def _with_resource(self, field: str, text: str) -> Manifest:
        present, own = self._view.container.get("resources"), self._own_resources()
        wanted, key = with_resource(present, field, text), resource_key(present, field)
        if wanted == present:
            return dict(copied(self._view.manifest))
        for side in ("requests", "limits"):
            if dig(wanted, side, key) != dig(present, side, key):
                section(own, side)[key] = wanted[side][key]
        return self._with_trainer("resourcesPerNode", own)

    def _own_resources(self) -> Manifest:
        """What `resourcesPerNode` must hold. A part alone would drop the runtime's GPUs, or their count."""
        view = self._view
        if view.policy == "mpi" and len(view.training()) > 1 and not view.launcher_is_node:
            why = f"Trainer gives them to the job '{view.main.name}' alone"
        elif view.runtime.spec.get("mlPolicy") is None and view.release >= V2_3:
            why = "Trainer ignores them where a runtime has no mlPolicy"
        else:
            if not view.own_resources:
                view.runtime.require(" for its resources")
            return dict(copied(view.own_resources or view.inherited.get("resources") or {}))
        raise InputError(f"Resources cannot be tuned with the {view.runtime}: {why}.", "Change the runtime.")

    def _path(self, target: str) -> tuple[Manifest, field_paths.Path]:
        if target.startswith(_NOT_TUNABLE):
            raise InputError(f"{target} must be the same in every trial.", "Tune another field.")
        manifest = self._view.manifest
        if target.startswith(_RESOURCES):
            manifest = self._with_trainer("resourcesPerNode", self._own_resources())
        return manifest, field_paths.resolve_path(manifest, target, _SCHEMA)

    def _with_trainer(self, key: str, value: object) -> Manifest:
        manifest: Manifest = copied(self._view.manifest)
        section(manifest, "spec", "trainer")[key] = value
        return manifest

    def _resolved(self, manifest: Manifest) -> TrainJobKnobs:
        return TrainJobKnobs(ResolvedTrainJob(manifest, self._view.references), self._program)
