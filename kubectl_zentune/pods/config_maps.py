"""The variables and files that a container gets from ConfigMaps, and a job's own edits to those files.

An edit changes the job's copy of the ConfigMap, which then remembers the text that the cluster has.
A config file that the user gave by itself is kept like a ConfigMap with one key, of the kind `BARE_FILE`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kubectl_zentune.commands.container import ContainerInputs
from kubectl_zentune.model.jobs.manifests import all_containers, by_name, dig, is_within, normal_path
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.carried_files import carried_text, carry_file
from kubectl_zentune.pods.references import CONFIG_MAPS, volume_sources

BARE_FILE = "ConfigFile"
ORIGINAL = "zentune/original"  # beside `data`: the text that each edited key had


class FileSource(NamedTuple):
    kind: str
    name: str
    key: str

    def is_in(self, document: Manifest) -> bool:
        return bool(document.get("kind") == self.kind and dig(document, "metadata", "name") == self.name)


class FileEdit(NamedTuple):
    source: FileSource
    old: str
    new: str


def inputs_of(
    template: Manifest,
    container: Manifest,
    injected: Mapping[str, str | None],
    references: Sequence[Manifest],
) -> ContainerInputs:
    pod = template["spec"]
    sources = file_sources(pod, container, references).items()
    files = {path: str(_holder(source, references)["data"][source.key]) for path, source in sources}
    secrets, carried = [], []
    for mount, source in _mounted_sources(pod, container):
        for item in dig(source, "downwardAPI", "items") or []:
            path, text = _path_in(mount, item), carried_text(template, item)
            if path and text is not None:
                files[path] = text
                carried.append(path)
        if source.get("secret"):
            paths = [_path_in(mount, item) for item in source["secret"].get("items") or []]
            secrets += list(filter(None, paths)) if paths else [normal_path(mount.get("mountPath"))]
            for path in filter(None, paths):
                files.pop(path, None)
    inherited = _inherited(container, references)
    return ContainerInputs(injected, files, inherited, tuple(secrets), fixed=frozenset(carried))


def with_files(
    references: Sequence[Manifest], pod: Manifest, container: Manifest, files: Mapping[str, str]
) -> list[Manifest]:
    """The references after which this container has these files."""
    edited = list(references)
    for path, source in file_sources(pod, container, references).items():
        holder = _holder(source, edited)
        if path in files and files[path] != str(_holder(source, references)["data"][source.key]):
            edited[edited.index(holder)] = with_key(holder, source.key, files[path])
    return edited


def with_key(config_map: Manifest, key: str, text: str) -> Manifest:
    original = {key: config_map["data"].get(key)} | config_map.get(ORIGINAL, {})
    return config_map | {"data": config_map["data"] | {key: text}, ORIGINAL: original}


def is_edited(config_map: Manifest) -> bool:
    return any(config_map["data"][key] != text for key, text in config_map.get(ORIGINAL, {}).items())


def edits_between(before: Sequence[Manifest], after: Sequence[Manifest]) -> list[FileEdit]:
    """For the references of a job, and of that job with some settings."""
    edits = []
    for holder in after:
        for key in holder.get(ORIGINAL, {}):
            source = FileSource(holder["kind"], holder["metadata"]["name"], key)
            old, new = _holder(source, before)["data"][key], holder["data"][key]
            if old != new:
                edits.append(FileEdit(source, old, new))
    return edits


def carry_edited_files(template: Manifest, references: Sequence[Manifest]) -> None:
    """Changes a trial's pod template, so that it reads the job's edits and the ConfigMaps need none."""
    pod = template["spec"]
    pending = []
    for container in all_containers(pod):
        for path, source in file_sources(pod, container, references).items():
            holder = _holder(source, references)
            text = holder["data"][source.key]
            if source.kind != BARE_FILE and holder.get(ORIGINAL, {}).get(source.key, text) != text:
                pending.append((container, path, text))
    for container, path, text in pending:
        carry_file(template, container, path, text)


def _holder(source: FileSource, references: Sequence[Manifest]) -> Manifest:
    return next(each for each in reversed(references) if source.is_in(each))


def config_data(references: Sequence[Manifest]) -> dict[str, Manifest]:
    maps = [each for each in references if isinstance(each.get("data"), dict)]
    return {name: each["data"] for name, each in by_name(maps, CONFIG_MAPS).items()}


def _inherited(container: Manifest, references: Sequence[Manifest]) -> dict[str, str]:
    data = config_data(references)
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


def file_sources(pod: Manifest, container: Manifest, references: Sequence[Manifest]) -> dict[str, FileSource]:
    """Where each of the container's files comes from, by path. A bare file has only its base name."""
    data = config_data(references)
    bare = [each["metadata"]["name"] for each in references if each.get("kind") == BARE_FILE]
    files = {name: FileSource(BARE_FILE, name, name) for name in bare}
    for mount, source in _mounted_sources(pod, container):
        name = dig(source, "configMap", "name")
        if name not in data:
            continue
        for item in source["configMap"].get("items") or [{"key": key, "path": key} for key in data[name]]:
            path = _path_in(mount, item)
            if path and item.get("key") in data[name]:
                files[path] = FileSource(CONFIG_MAPS.kind, name, item["key"])
    return files


def _mounted_sources(pod: Manifest, container: Manifest) -> Iterator[tuple[Manifest, Manifest]]:
    volumes = {volume.get("name"): volume for volume in pod.get("volumes") or []}
    for mount in container.get("volumeMounts") or []:
        for source in volume_sources(volumes.get(mount.get("name")) or {}):
            yield mount, source


def _path_in(mount: Manifest, item: Manifest) -> str | None:
    """Where the container has a volume's item, if the mount shows it."""
    path, part = str(item.get("path")), str(mount.get("subPath") or "")
    if part and not is_within(path, part):
        return None
    return normal_path(f"{normal_path(mount.get('mountPath'))}/{path[len(part) :]}")
