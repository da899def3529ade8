"""A field named by a dotted path from `spec.`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.knob import KnobLocation
from kubectl_zentune.model.manifests import as_text, copied
from kubectl_zentune.model.pods import Manifest

FIELD_NAMES = ("nodes", "nproc", "cpu", "memory", "gpu")
Path = list[str | int]
Schema = Mapping[str, str]  # a job kind's dotted paths, each with the keys that may be added below it

_OPEN_MAPS = {"labels", "annotations", "nodeSelector", "requests", "limits", "minResources"}
_TEXT_MAPS = {"labels", "annotations", "nodeSelector", "command", "args"}
_TEXT_FIELDS = {"nprocPerNode", "value", "rdzvId", "queue", "image", "name"}
_POD_FIELDS = {
    r"template": "metadata spec",
    r"template\.metadata": "labels annotations",
    r"template\.spec": "hostIPC hostNetwork hostPID dnsPolicy nodeName nodeSelector priorityClassName"
    " runtimeClassName schedulerName serviceAccountName shareProcessNamespace activeDeadlineSeconds",
    r"[cC]ontainers\.\*": "image imagePullPolicy resources workingDir",
    r"resources(PerNode)?": "requests limits",
    r"env\.\*": "value",
    r"emptyDir": "medium sizeLimit",
}


def resolve_path(manifest: Manifest, target: str, schema: Schema) -> Path:
    """The keys that `target` stands for. The server drops a field that it does not know, so we refuse it."""
    if not target.startswith("spec."):
        hint = did_you_mean(target, FIELD_NAMES)
        raise InputError(f"'{target}' is not a field.", f"{hint} Or give a dotted path from 'spec.'.")
    words = re.sub(r"\[['\"]?([^\]'\"]*)['\"]?\]", r".\1", target).split(".")
    path: Path = []
    node: Any = manifest
    while words:
        if path and path[-1] in _OPEN_MAPS:
            words = [".".join(words)]  # as in nvidia.com/gpu
        key = _key(node, words.pop(0), path, schema)
        path.append(key)
        node = node[key] if isinstance(key, int) else (node or {}).get(key)
    if isinstance(node, dict | list) or path[-1] in _OPEN_MAPS:
        raise InputError(f"{target} holds more than one value.", "Name one field below it.")
    return path


def locate_path(manifest: Manifest, path: Path) -> KnobLocation:
    value = _value_at(manifest, path)
    return KnobLocation(dotted(path), None if value is None else as_text(value))


def with_path(manifest: Manifest, path: Path, text: str) -> Manifest:
    edited: Manifest = copied(manifest)
    holder: Any = edited
    for key in path[:-1]:
        if isinstance(holder, dict) and holder.get(key) is None:
            holder[key] = {}
        holder = holder[key]
    holder[path[-1]] = _typed(text, path, _value_at(manifest, path))
    return edited


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _key(node: Any, word: str, path: Path, schema: Schema) -> str | int:
    missing = f"The job has no field {dotted([*path, word])}."
    if isinstance(node, list):
        names = [str(item.get("name")) if isinstance(item, dict) else None for item in node]
        if word in names:
            return names.index(word)
        if word.isdecimal() and int(word) < len(node):
            return int(word)
        raise InputError(
            missing, f"That list has {len(node)} items. Give an index from 0, or an item's name."
        )
    if node is not None and not isinstance(node, dict):
        raise InputError(missing, f"{dotted(path)} is a single value.")
    known = [*(node or {}), *_addable_keys(path, schema)]
    if word in known or (word and path[-1] in _OPEN_MAPS):
        return word
    hint = did_you_mean(word, map(str, dict.fromkeys(known))) if known else ""
    raise InputError(missing, f"{hint} To tune a new field, write it into the manifest first.".strip())


def _addable_keys(path: Path, schema: Schema) -> list[str]:
    text = dotted(["*" if isinstance(key, int) else key for key in path])
    of_pods = (keys for end, keys in _POD_FIELDS.items() if re.search(rf"\.{end}$", text))
    return (schema.get(text) or next(of_pods, "")).split()


def _value_at(node: Any, path: Path) -> Any:
    for key in path:
        node = node[key] if isinstance(key, int) else (node or {}).get(key)
    return node


def _typed(text: str, path: Path, old: object) -> object:
    is_text = isinstance(old, str) and "$" not in old  # a placeholder says nothing of the type
    if is_text or path[-1] in _TEXT_FIELDS or path[-2] in _TEXT_MAPS:
        return text
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
