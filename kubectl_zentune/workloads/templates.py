"""Reads a pod template: its containers, its mounts and the objects that it needs."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kubectl_zentune.editing.container import Surroundings
from kubectl_zentune.model.pods import Manifest, Reference, Resource

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SECRETS = Resource("v1", "Secret", "secrets")
SERVICES = Resource("v1", "Service", "services")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")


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


def all_containers(pod: Manifest) -> list[Manifest]:
    return [*(pod.get("initContainers") or []), *(pod.get("containers") or [])]


def container_named(pod: Manifest, name: str | None) -> Manifest:
    containers: list[Manifest] = pod["containers"]
    return next(container for container in containers if container.get("name") == name)


def overwrite(container: Manifest, edited: Manifest) -> None:
    """Changes a container where it stands in its pod."""
    if edited is not container:
        container.clear()
        container.update(edited)


def normal_path(path: object) -> str:
    return posixpath.normpath("/" + str(path).lstrip("/"))


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def objects_of(references: Sequence[Manifest], resource: Resource) -> list[Manifest]:
    return [each for each in references if each.get("kind") == resource.kind]


def _config_data(references: Sequence[Manifest]) -> dict[str, Manifest]:
    maps = objects_of(references, CONFIG_MAPS)
    return {
        dig(each, "metadata", "name"): each["data"] for each in maps if isinstance(each.get("data"), dict)
    }


def surroundings_of(
    pod: Manifest, container: Manifest, injected: Mapping[str, str | None], references: Sequence[Manifest]
) -> Surroundings:
    return Surroundings(
        injected, mounted_files(pod, container, references), _inherited(container, references)
    )


def _inherited(container: Manifest, references: Sequence[Manifest]) -> dict[str, str]:
    data = _config_data(references)
    variables: dict[str, str] = {}
    for source in container.get("envFrom") or []:
        values = data.get(dig(source, "configMapRef", "name")) or {}
        variables |= {f"{source.get('prefix') or ''}{name}": str(value) for name, value in values.items()}
    for entry in container.get("env") or []:
        source = dig(entry, "valueFrom", "configMapKeyRef")
        if (value := dig(data, dig(source, "name"), dig(source, "key"))) is not None:
            variables[str(entry.get("name"))] = str(value)
        elif entry.get("valueFrom"):
            variables.pop(str(entry.get("name")), None)
    return variables


def mounted_files(pod: Manifest, container: Manifest, references: Sequence[Manifest]) -> dict[str, str]:
    """The text of each file that the container gets from one of these ConfigMaps, by path."""
    data = _config_data(references)
    volumes = {volume.get("name"): volume for volume in pod.get("volumes") or []}
    files = {}
    for mount in container.get("volumeMounts") or []:
        folder, part = normal_path(mount.get("mountPath")), str(mount.get("subPath") or "")
        for source in _sources(volumes.get(mount.get("name")) or {}):
            texts = data.get(dig(source, "configMap", "name"))
            if texts is None:
                continue
            for item in source["configMap"].get("items") or [{"key": key, "path": key} for key in texts]:
                path = str(item.get("path"))
                if item.get("key") in texts and (not part or is_within(path, part)):
                    files[normal_path(f"{folder}/{path[len(part) :]}")] = str(texts[item["key"]])
    return files


def needed_by(pods: Iterable[Manifest]) -> list[Reference]:
    """The objects that these pod specs name."""
    required: dict[tuple[Resource, str], bool] = {}
    for pod in pods:
        for resource, holder, key in _mentions(pod):
            if name := dig(holder, key):
                identity = resource, str(name)
                required[identity] = required.get(identity, False) or not holder.get("optional")
    return [Reference(resource, name, required=needed) for (resource, name), needed in required.items()]


def config_map_references(pods: Iterable[Manifest]) -> list[Reference]:
    """A script or a variable in one of these may decide whether a knob takes effect."""
    return [replace(each, required=False) for each in needed_by(pods) if each.resource == CONFIG_MAPS]


def _sources(volume: Manifest) -> list[Manifest]:
    return dig(volume, "projected", "sources") or [volume]


def _mentions(pod: Manifest) -> Iterator[tuple[Resource, Any, str]]:
    account = pod.get("serviceAccountName") or pod.get("serviceAccount")
    yield SERVICE_ACCOUNTS, {"name": account, "optional": account == "default"}, "name"
    for secret in pod.get("imagePullSecrets") or []:
        yield SECRETS, {"name": dig(secret, "name"), "optional": True}, "name"  # the kubelet goes on without
    for volume in pod.get("volumes") or []:
        yield CLAIMS, volume.get("persistentVolumeClaim"), "claimName"
        yield SECRETS, volume.get("secret"), "secretName"
        for source in _sources(volume):
            yield CONFIG_MAPS, dig(source, "configMap"), "name"
            yield SECRETS, dig(source, "secret"), "name"
    for container in all_containers(pod):
        for source in container.get("envFrom") or []:
            yield CONFIG_MAPS, source.get("configMapRef"), "name"
            yield SECRETS, source.get("secretRef"), "name"
        for entry in container.get("env") or []:
            yield CONFIG_MAPS, dig(entry, "valueFrom", "configMapKeyRef"), "name"
            yield SECRETS, dig(entry, "valueFrom", "secretKeyRef"), "name"
