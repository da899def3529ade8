"""Makes a pod's persistent volumes read-only, and gives it empty folders and copies to write to."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from kubectl_zentune.commands.source_text import quote
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import (
    all_containers,
    copied,
    dig,
    folders_holding,
    is_within,
    normal_path,
)
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.probe.protocol import SCRATCH as SCRATCH

SCRATCH_VOLUME = "zentune-scratch"
_OWN_TO_THE_POD = (
    "emptyDir",
    "ephemeral",
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "image",
    "gitRepo",
)

COPIER = "zentune-copy"
SOURCE = "/zentune-source"  # the volume stays mounted below this, read-only

_WHOLE_KIB = 256 * 1024  # of a larger folder only the subfolders are copied, and each file is a link
_SCRIPT = f"""\
folder=$1; shift; set -- "$(du -sk "{SOURCE}$folder/." | cut -f1)" "$@"
if [ "$1" -le {_WHOLE_KIB} ]; then cp -RPp "{SOURCE}$folder/." "$folder"
else cp -Rs "{SOURCE}$folder/." "$folder"; shift
for file; do [ -f "$file" ] && rm "$file" && cp -p "{SOURCE}$file" "$file"; done; fi
chmod -R u+w "$folder" 2>/dev/null; true"""


@dataclass(frozen=True)
class Mounts:
    """One container's mounts, by path."""

    read_only: frozenset[str]  # persistent, and closed to the trial
    writable: frozenset[str]  # persistent, and opened with --writable
    others: frozenset[str]
    read_only_in_source: frozenset[str]

    @classmethod
    def of(cls, pod: Manifest, container: Manifest, read_only_in_source: Iterable[str] = ()) -> Mounts:
        persistent = persistent_volumes(pod)
        groups: dict[bool | None, set[str]] = {True: set(), False: set(), None: set()}
        for mount in container.get("volumeMounts") or []:
            state = bool(mount.get("readOnly")) if mount.get("name") in persistent else None
            groups[state].add(normal_path(mount.get("mountPath")))
        return cls(*map(frozenset, (groups[True], groups[False], groups[None], read_only_in_source)))

    def on_this_machine(self) -> Mounts:
        """With no container around it, a program can overwrite any of the user's files."""
        return replace(self, writable=self.writable | {"/"}, others=self.others | {"/dev", "/proc"})

    def holding(self, path: str) -> str | None:
        folders = (each for each in (*self.read_only, *self.writable, *self.others) if is_within(path, each))
        return max(folders, key=len, default=None)

    def is_read_only(self, path: str) -> bool:
        return self.holding(path) in self.read_only

    def is_persistent(self, path: str) -> bool:
        return self.holding(path) in self.read_only | self.writable

    def source_may_write(self, path: str) -> bool:
        """What the source itself cannot write to is an input, whatever its name."""
        return self.is_persistent(path) and self.holding(path) not in self.read_only_in_source


def overlaid_folders(source: Collection[Mounts], trial: Collection[Mounts]) -> dict[str, bool]:
    """For the probe: whether writes in each mount go to scratch. What the job may not write stays so."""
    closed = {path for mounts in source for path in mounts.read_only}
    closed -= {path for mounts in source for path in mounts.writable}
    overlaid = {path for mounts in trial for path in mounts.read_only} - closed
    opened = {path for mounts in trial for path in mounts.writable}
    others = {path for mounts in trial for path in mounts.read_only | mounts.others}
    inside = {path for path in others if overlaid.intersection(folders_holding(path))}
    return {path: path in overlaid for path in sorted(inside | opened)}


def persistent_volumes(pod: Manifest) -> dict[str, Manifest]:
    """The volumes whose content outlives the pod, by name. A type that we do not know counts as one."""
    return {
        str(volume.get("name")): volume
        for volume in pod.get("volumes") or []
        if volume.keys() - {"name"} and not any(kind in volume for kind in _OWN_TO_THE_POD)
    }


def check_protection(pods: Iterable[Manifest], protection: Protection) -> None:
    volumes = [volume for pod in pods for volume in pod.get("volumes") or []]
    names = {name for volume in volumes for name in _names(volume)}
    for name in protection.writable:
        if name not in names:
            hint = did_you_mean(name, names) if names else "The job has no volumes, so leave it out."
            raise InputError(f"--writable names '{name}', which is not a volume of the job.", hint)
    for path in protection.scratch:
        if not path.startswith("/") or normal_path(path) == "/" or ":" in path:
            raise InputError(
                f"--scratch cannot be '{path}'.",
                "Give a folder's absolute path in the container, such as /data/out.",
            )


def opened_volumes(pod: Manifest, writable: Collection[str]) -> list[str]:
    return [name for name, volume in persistent_volumes(pod).items() if _names(volume) & set(writable)]


def make_read_only(pod: Manifest, writable: Collection[str]) -> tuple[list[str], list[str]]:
    """Changes `pod`. Returns the persistent volumes that are now read-only, and those left writable."""
    volumes = persistent_volumes(pod)
    opened = opened_volumes(pod, writable)
    closed = [name for name in volumes if name not in opened]
    for container in all_containers(pod):
        for mount in container.get("volumeMounts") or []:
            if mount.get("name") in closed:
                mount["readOnly"] = True
        for device in container.get("volumeDevices") or []:
            if device.get("name") not in closed:
                continue
            claim = volumes[device["name"]].get("persistentVolumeClaim")
            if claim:
                claim["readOnly"] = True
    return closed, opened


def mount_empty_folder(pod: Manifest, container: Manifest, path: str, volume: str, part: str = "") -> None:
    """Changes both. The new mount takes the place of any other at that path."""
    mounts = container.get("volumeMounts") or []
    new = {"name": volume, "mountPath": path, **({"subPath": part} if part else {})}
    others = [each for each in mounts if normal_path(each.get("mountPath")) != path]
    container["volumeMounts"] = [*others, new]
    if not any(each.get("name") == volume for each in pod.get("volumes") or []):
        pod["volumes"] = [*(pod.get("volumes") or []), {"name": volume, "emptyDir": {}}]


def mount_scratch(pod: Manifest, container: Manifest, folders: Collection[str]) -> None:
    """Mounts the scratch volume, in which `folders` exist from the start as they did for the source."""
    mount_empty_folder(pod, container, SCRATCH, SCRATCH_VOLUME)
    parts = {folder.strip("/") for folder in folders} - {""}
    parents = {folder for part in parts for folder in folders_holding(part)[1:]}
    # The kubelet creates a subPath. It is mounted aside, so that a script can still remove the folder.
    wanted = {f"/zentune-folders/{index}": part for index, part in enumerate(sorted(parts - parents))}
    mounts = [each for each in container["volumeMounts"] if each.get("mountPath") not in wanted]
    mounts += [{"name": SCRATCH_VOLUME, "mountPath": path, "subPath": part} for path, part in wanted.items()]
    container["volumeMounts"] = mounts


def _names(volume: Manifest) -> set[str]:
    names = (volume.get("name"), dig(volume, "persistentVolumeClaim", "claimName"))
    return {str(name) for name in names if name}


def copy_folders(pod: TrainingPod, written: Collection[str], *, may_add_containers: bool) -> None:
    """Changes `pod`, so that any program can write each of these paths: a copy takes its folder's place.

    That costs a start and a pass over the folder, so it is only for places where a write could not be caught.
    """
    spec, folders = pod.template["spec"], {posixpath.dirname(path) for path in written}
    outermost = [folder for folder in sorted(folders) if folders.isdisjoint(folders_holding(folder)[1:])]
    for index, folder in enumerate(outermost if may_add_containers or pod.may_wrap_command else ()):
        name, added = f"{COPIER}-{index}", []
        for container in all_containers(spec):
            mounts = Mounts.of(spec, container)
            if mounts.is_read_only(folder):
                by_path = {normal_path(each.get("mountPath")): each for each in container["volumeMounts"]}
                holding = str(mounts.holding(folder))
                source = by_path[holding] | {"mountPath": SOURCE + holding}
                container["volumeMounts"] += [] if SOURCE + holding in by_path else [source]
                mount_empty_folder(spec, container, folder, name)
                added = [source, container["volumeMounts"][-1]]
        words = ["sh", "-c", _SCRIPT, "sh", folder, *(path for path in written if is_within(path, folder))]
        if added and may_add_containers:
            kept = ("image", "imagePullPolicy", "securityContext", "env", "resources")
            copier = {key: pod.container[key] for key in kept if key in pod.container}
            copier |= {"name": name, "command": [quote(word, "kubernetes") for word in words]}
            first = copied(copier | {"volumeMounts": added})
            spec["initContainers"] = [first, *(spec.get("initContainers") or [])]
        elif added:
            pod.wrap_command(["sh", "-c", f'{shlex.join(words)}; exec "$@"', "sh"])
