"""Reads and changes manifests as plain data, in which any key may be missing or null."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from kubectl_zentune.model.jobs.pods import Manifest, Resource

# In a container's command, args and env, Kubernetes reads `$$` as `$` and `$(NAME)` as a variable.
VARIABLE_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def dig(value: Any, *keys: str) -> Any:
    """What lies under these keys; None where one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def section(holder: Manifest, *keys: str) -> Manifest:
    """The mapping under these keys, made where it is missing or null."""
    for key in keys:
        if not isinstance(holder.get(key), dict):
            holder[key] = {}
        holder = holder[key]
    return holder


def overwrite(container: Manifest, edited: Manifest) -> None:
    """Changes a container where it stands in its pod."""
    if edited is not container:
        container.clear()
        container.update(edited)


def copied(value: Any) -> Any:
    """A deep copy in which no two places are one object, as they are after a YAML alias."""
    if isinstance(value, Mapping):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list | tuple) else value


def apply_patch(manifest: Manifest, patch: Manifest) -> Manifest:
    """A new manifest. Maps merge by key; anything else, a list too, replaces what was there."""
    merged: Manifest = copied(manifest)
    for key, value in patch.items():
        both_are_maps = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = apply_patch(merged[key], dict(value)) if both_are_maps else copied(value)
    return merged


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def epoch(stamp: str | None) -> float | None:
    """None also for the year 1970, which the kubelet writes for a container that never ran."""
    if not stamp:
        return None
    return max(datetime.fromisoformat(stamp).timestamp(), 0.0) or None


def by_name(objects: Iterable[Manifest], resource: Resource) -> dict[Any, Manifest]:
    """The objects of one type. Of two with one name, the later counts."""
    return {dig(each, "metadata", "name"): each for each in objects if each.get("kind") == resource.kind}


def all_containers(pod: Manifest) -> list[Manifest]:
    return [*(pod.get("initContainers") or []), *(pod.get("containers") or [])]


def container_named(pod: Manifest, name: str | None) -> Manifest:
    containers: list[Manifest] = pod["containers"]
    return next(container for container in containers if container.get("name") == name)


def normal_path(path: object) -> str:
    return posixpath.normpath("/" + str(path).lstrip("/"))


def folders_holding(path: str) -> list[str]:
    """A normal path and all folders above it."""
    folders = [path]
    while path.strip("/"):
        path = posixpath.dirname(path)
        folders.append(path)
    return folders


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")
