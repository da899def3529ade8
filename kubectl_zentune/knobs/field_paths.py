"""A field named by a dotted path from `spec.`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from kubectl_zentune.documents.config_file import dotted, put
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import as_text, copied
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.knob import KnobLocation

FIELD_NAMES = ("nodes", "nproc", "cpu", "memory", "gpu")
Path = list[str | int]

_OPEN_MAPS = {"labels", "annotations", "nodeSelector", "requests", "limits"}
_TEXT_MAPS = {"labels", "annotations", "nodeSelector", "command", "args"}
_TEXT_FIELDS = {"value", "image", "name"}
_POD_FIELDS = {
    r"template": "metadata spec",
    r"template\.metadata": "labels annotations",
    r"template\.spec": "hostIPC hostNetwork hostPID dnsPolicy nodeName nodeSelector priorityClassName"
    " runtimeClassName schedulerName serviceAccountName shareProcessNamespace activeDeadlineSeconds",
    r"[cC]ontainers\.\*": "image imagePullPolicy resources workingDir",
    r"resources": "requests limits",
    r"env\.\*": "value",
    r"emptyDir": "medium sizeLimit",
}


@dataclass(frozen=True)
class FieldRules:
    """What a job kind's own fields allow. Those of a pod template are known here."""

    addable: Mapping[str, str] = field(default_factory=dict)  # by dotted path, the keys that may be new
    open_maps: tuple[str, ...] = ()  # these take any key
    text_fields: tuple[str, ...] = ()  # these stay strings, even for a number
    aliases: Mapping[str, str] = field(default_factory=dict)  # paths that mean `nodes` or `nproc`
    size_paths: tuple[str, ...] = ()  # of the counts of pods and processes; `*` is any key
    node_count_key: str = ""  # the last key of a count of pods
    container_path: tuple[str, ...] = ()  # a mapping outside any pod with a container's command and env
    resources_key: str = "resources"  # in that mapping

    def is_size(self, path: tuple[str, ...]) -> bool:
        for pattern in self.size_paths:
            keys = pattern.split(".")
            if len(keys) == len(path) and all(key in ("*", path[at]) for at, key in enumerate(keys)):
                return True
        return False


def resolve_path(manifest: Manifest, target: str, rules: FieldRules) -> Path:
    """The keys that `target` stands for. The server drops a field that it does not know, so we refuse it."""
    if not target.startswith("spec."):
        hint = did_you_mean(target, FIELD_NAMES)
        raise InputError(f"'{target}' is not a field.", f"{hint} Or give a dotted path from 'spec.'.")
    words = re.sub(r"\[['\"]?([^\]'\"]*)['\"]?\]", r".\1", target).split(".")
    path: Path = []
    node: Any = manifest
    while words:
        if path and _is_open_map(path[-1], rules):
            words = [".".join(words)]  # as in nvidia.com/gpu
        key = _key(node, words.pop(0), path, rules)
        path.append(key)
        node = node[key] if isinstance(key, int) else (node or {}).get(key)
    if isinstance(node, dict | list) or _is_open_map(path[-1], rules):
        raise InputError(f"{target} holds more than one value.", "Name one field below it.")
    return path


def locate_path(manifest: Manifest, path: Path) -> KnobLocation:
    value = _value_at(manifest, path)
    return KnobLocation(dotted(path), None if value is None else as_text(value))


def with_path(manifest: Manifest, path: Path, text: str, rules: FieldRules) -> Manifest:
    edited: Manifest = copied(manifest)
    put(edited, path, _typed(text, path, _value_at(manifest, path), rules))
    return edited


def _key(node: Any, word: str, path: Path, rules: FieldRules) -> str | int:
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
    known = [*(node or {}), *_addable_keys(path, rules)]
    if word in known or (word and _is_open_map(path[-1], rules)):
        return word
    hint = did_you_mean(word, map(str, dict.fromkeys(known))) if known else ""
    raise InputError(missing, f"{hint} To tune a new field, write it into the manifest first.".strip())


def _is_open_map(key: str | int, rules: FieldRules) -> bool:
    return key in _OPEN_MAPS or key in rules.open_maps


def _addable_keys(path: Path, rules: FieldRules) -> list[str]:
    text = dotted(["*" if isinstance(key, int) else key for key in path])
    of_pods = (keys for end, keys in _POD_FIELDS.items() if re.search(rf"\.{end}$", text))
    return (rules.addable.get(text) or next(of_pods, "")).split()


def _value_at(node: Any, path: Path) -> Any:
    for key in path:
        node = node[key] if isinstance(key, int) else (node or {}).get(key)
    return node


def _typed(text: str, path: Path, old: object, rules: FieldRules) -> object:
    is_text = isinstance(old, str) and "$" not in old  # a placeholder says nothing of the type
    if is_text or path[-1] in (*_TEXT_FIELDS, *rules.text_fields) or path[-2] in _TEXT_MAPS:
        return text
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    return {"true": True, "false": False}.get(text.lower(), text)
