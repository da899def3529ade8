"""The variables and files that a container gets from ConfigMaps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kubectl_zentune.commands.container import ContainerInputs
from kubectl_zentune.model.manifests import dig, is_within, normal_path
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.pods.references import CONFIG_MAPS, objects_of, volume_sources


def inputs_of(
    pod: Manifest, container: Manifest, injected: Mapping[str, str | None], references: Sequence[Manifest]
) -> ContainerInputs:
    return ContainerInputs(
        injected, _mounted_files(pod, container, references), _inherited(container, references)
    )


def _config_data(references: Sequence[Manifest]) -> dict[str, Manifest]:
    maps = objects_of(references, CONFIG_MAPS)
    return {
        dig(each, "metadata", "name"): each["data"] for each in maps if isinstance(each.get("data"), dict)
    }


def _inherited(container: Manifest, references: Sequence[Manifest]) -> dict[str, str]:
    data = _config_data(references)
    variables: dict[str, str] = {}
    for source in container.get("envFrom") or []:
        values = data.get(dig(source, "configMapRef", "name")) or {}
        variables |= {f"{source.get('prefix') or ''}{name}": str(value) for name, value in values.items()}
    for entry in container.get("env") or []:
        source = dig(entry, "valueFrom", "configMapKeyRef")
        value = dig(data, dig(source, "name"), dig(source, "key"))
        if value is not None:
            variables[str(entry.get("name"))] = str(value)
        elif entry.get("valueFrom"):
            variables.pop(str(entry.get("name")), None)
    return variables


def _mounted_files(pod: Manifest, container: Manifest, references: Sequence[Manifest]) -> dict[str, str]:
    """The text of each file that the container gets from one of these ConfigMaps, by path."""
    data = _config_data(references)
    volumes = {volume.get("name"): volume for volume in pod.get("volumes") or []}
    files = {}
    for mount in container.get("volumeMounts") or []:
        folder, part = normal_path(mount.get("mountPath")), str(mount.get("subPath") or "")
        for source in volume_sources(volumes.get(mount.get("name")) or {}):
            texts = data.get(dig(source, "configMap", "name"))
            if texts is None:
                continue
            for item in source["configMap"].get("items") or [{"key": key, "path": key} for key in texts]:
                path = str(item.get("path"))
                if item.get("key") in texts and (not part or is_within(path, part)):
                    files[normal_path(f"{folder}/{path[len(part) :]}")] = str(texts[item["key"]])
    return files
