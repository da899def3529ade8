"""Gives a trial's pod its own version of a file: the text in an annotation, mounted by the downward API."""

import hashlib
import posixpath

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, copied, dig, is_within, normal_path, section
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.references import volume_sources

ANNOTATION_PREFIX = "zentune/file-"
# Kubernetes allows 256 KiB for all of a pod's annotations, and the probe and others need room too.
MAX_CARRIED_BYTES = 192 * 2**10
_VOLUME_PREFIX = "zentune-file-"


def carry_file(template: Manifest, container: Manifest, path: str, text: str) -> None:
    """Changes the pod template, so that its container reads `text` at `path`."""
    pod = template["spec"]
    holders = [mount for mount in container.get("volumeMounts") or [] if is_within(path, _path_of(mount))]
    mount: Manifest = max(holders, key=lambda each: len(_path_of(each)), default={})
    volumes: list[Manifest] = pod.get("volumes") or []
    volume = next((each for each in volumes if each.get("name") == mount.get("name")), {})
    if volume.get("configMap") or volume.get("projected"):
        # No other mount can start inside such a volume, so the volume itself must show the file.
        below = posixpath.relpath(path, _path_of(mount))
        inside = posixpath.normpath(posixpath.join(mount.get("subPath") or "", below))
        own = _own_copy(pod, volume)
        _replace_item(own["projected"], inside, _annotate(template, f"{own['name']}/{inside}", path, text))
        return
    name = _VOLUME_PREFIX + _digest(path)
    item = {"path": "file", "fieldRef": _annotate(template, path, path, text)}
    others = [each for each in volumes if each.get("name") != name]
    pod["volumes"] = [*others, {"name": name, "downwardAPI": {"items": [item]}}]
    mounts = [each for each in container.get("volumeMounts") or [] if _path_of(each) != path]
    new = {"name": name, "mountPath": path, "subPath": "file", "readOnly": True}
    container["volumeMounts"] = [*mounts, new]


def fits_a_pod(text: str) -> bool:
    """With room for the edits that make it worth carrying."""
    return len(text.encode(errors="replace")) < MAX_CARRIED_BYTES - 2**10


def carried_text(template: Manifest, item: Manifest) -> str | None:
    """The file's text, for an item of a downward API volume that `carry_file` made."""
    name = str(dig(item, "fieldRef", "fieldPath")).removeprefix("metadata.annotations['").removesuffix("']")
    text = dig(template, "metadata", "annotations", name)
    return text if name.startswith(ANNOTATION_PREFIX) and isinstance(text, str) else None


def _path_of(mount: Manifest) -> str:
    return normal_path(mount.get("mountPath"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _annotate(template: Manifest, place: str, path: str, text: str) -> Manifest:
    name = ANNOTATION_PREFIX + _digest(place)
    annotations = section(template, "metadata", "annotations")
    annotations[name] = text
    carried = (each for key, each in annotations.items() if key.startswith(ANNOTATION_PREFIX))
    size = sum(len(each.encode(errors="replace")) for each in carried)
    if size > MAX_CARRIED_BYTES:
        raise InputError(
            f"{path} is too large for a trial to carry: its changed files would have {size // 2**10} KiB, "
            f"and the limit is {MAX_CARRIED_BYTES // 2**10} KiB.",
            "Move the settings to a smaller file, or to arguments, which --flag and --arg tune.",
        )
    return {"fieldPath": f"metadata.annotations['{name}']"}


def _own_copy(pod: Manifest, volume: Manifest) -> Manifest:
    """A projected volume that takes this one's place in all mounts.

    It gets a new name, since a job that only overrides its pods cannot change a volume's type.
    """
    if str(volume["name"]).startswith(_VOLUME_PREFIX):
        return volume
    projected: Manifest = copied(volume.get("projected") or {})
    if not projected:
        source = copied(volume["configMap"])
        mode = source.pop("defaultMode", None)
        projected = {} if mode is None else {"defaultMode": mode}
        projected["sources"] = [{"configMap": source}]
    own = {"name": _VOLUME_PREFIX + _digest(str(volume["name"])), "projected": projected}
    pod["volumes"] = [*pod["volumes"], own]
    for container in all_containers(pod):
        for mount in container.get("volumeMounts") or []:
            if mount.get("name") == volume["name"]:
                mount["name"] = own["name"]
    return own


def _replace_item(projected: Manifest, path: str, field: Manifest) -> None:
    """The last source wins, but the API refuses two that both spell a path out."""
    new: Manifest = {"path": path, "fieldRef": field}
    sources = []
    for source in volume_sources({"projected": projected}):
        holder = source.get("configMap") or source.get("downwardAPI") or {}
        replaced = [item for item in holder.get("items") or [] if item.get("path") == path]
        if replaced:
            holder["items"] = [item for item in holder["items"] if item not in replaced]
            if replaced[0].get("mode") is not None:
                new["mode"] = replaced[0]["mode"]
        if not replaced or holder["items"]:  # with no items, it would show all of its keys
            sources.append(source)
    projected["sources"] = [*sources, {"downwardAPI": {"items": [new]}}]
