"""`spec.trainer`: the one place where a TrainJob sets its command, variables, size and resources."""

from typing import Any

from kubectl_zentune.commands.container import insert_env_entry
from kubectl_zentune.knobs import resources
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import as_text, copied, dig, section
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.trainjob.ml_policy import check_lengths
from kubectl_zentune.workloads.trainjob.overrides import V2_3
from kubectl_zentune.workloads.trainjob.resolved import TORCHTUNE, ResolvedTrainJob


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
            _put_variable(trainer, without_empty_fields(entry))
        check_lengths(trainer)
    return manifest


def without_empty_fields(value: Any) -> Any:
    """A copy as a Go client writes it back.

    Kueue starts a job by such an update, and Trainer refuses it if an immutable part then reads differently.
    """
    if isinstance(value, dict):
        return {key: without_empty_fields(item) for key, item in value.items() if item not in ("", [], None)}
    return list(map(without_empty_fields, value)) if isinstance(value, list) else value


def _put_variable(trainer: Manifest, entry: Manifest) -> None:
    own = trainer["env"] = trainer.get("env") or []
    names = [each.get("name") for each in own]
    if entry.get("name") in names:
        own[names.index(entry.get("name"))] = entry
    else:
        insert_env_entry(own, entry)


def with_resources(view: ResolvedTrainJob, amounts: Manifest) -> Manifest:
    manifest: Manifest = copied(view.manifest)
    section(manifest, "spec", "trainer")["resourcesPerNode"] = amounts
    return manifest


def with_resource(view: ResolvedTrainJob, field: str, text: str) -> Manifest:
    present, own = view.container.get("resources"), own_resources(view)
    wanted, key = resources.with_resource(present, field, text), resources.resource_key(present, field)
    if wanted == present:
        return dict(copied(view.manifest))
    for side in ("requests", "limits"):
        if dig(wanted, side, key) != dig(present, side, key):
            section(own, side)[key] = wanted[side][key]
    return with_resources(view, own)


def own_resources(view: ResolvedTrainJob) -> Manifest:
    """What `resourcesPerNode` must hold. A part alone would drop the runtime's GPUs, or their count."""
    if view.policy == "mpi" and len(view.training()) > 1 and not view.launcher_is_node:
        why = f"Trainer gives them to the job '{view.main.name}' alone"
    elif view.runtime.spec.get("mlPolicy") is None and view.release >= V2_3:
        why = "Trainer ignores them where a runtime has no mlPolicy"
    else:
        if not view.own_resources:
            view.runtime.require(" for its resources")
        return dict(copied(view.own_resources or view.inherited.get("resources") or {}))
    raise InputError(f"Resources cannot be tuned with the {view.runtime}: {why}.", "Change the runtime.")
