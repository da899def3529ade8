"""The tuned values as a kustomize Component."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from kubectl_zentune.documents.write import dump
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.config_maps import BARE_FILE, edits_between
from kubectl_zentune.workloads.base import Workload

# A generator's hash is added after all patches, so they know the ConfigMap without it.
_GENERATED_HASH = re.compile(r"-[2456789bcdfghkmt]{10}$")


def component(before: Workload, after: Workload, *, is_live: bool = False) -> Manifest:
    """JSON patches, as kustomize would replace a custom resource's lists whole in any other kind.

    Each tests what it is about to change, so on a job that has changed since, it fails and spoils nothing.
    A live job has its namespace and its empty fields from the server, and its files may lack them.
    """
    namespace = None if is_live else before.metadata.get("namespace")
    place = {"namespace": namespace} if namespace else {}
    changes = []
    operations = list(_operations(before.manifest["spec"], after.manifest["spec"], "/spec"))
    if is_live:
        operations = [
            each | {"value": None} if each.get("value") in ({}, []) and each["op"] == "test" else each
            for each in operations
        ]
    if operations:
        group = before.resource.api_version.rpartition("/")[0]
        target = {"group": group, "kind": before.resource.kind, "name": before.name, **place}
        changes.append((target, operations))
    for source, old, new in edits_between(before.references, after.references):
        if source.kind == BARE_FILE:
            raise InputError(
                f"A tuned value belongs in {source.key}, which is in no ConfigMap, so no patch can reach it.",
                f"Write it there: kubectl zentune export -f JOB.yaml -f {source.key} --in-place",
            )
        operations = list(_operations(old, new, f"/data/{_escaped(source.key)}", is_guarded=True))
        target = {"kind": source.kind, "name": _GENERATED_HASH.sub("", source.name), **place}
        changes.append((target, operations))
    return {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "patches": [_patch(target, operations) for target, operations in changes],
        # A patch may match no object or several in silence. A replacement's source must be just one.
        "replacements": [
            {
                "source": {**target, "fieldPath": "kind"},
                "targets": [{"select": dict(target), "fieldPaths": ["kind"]}],
            }
            for target, _ in changes
        ],
    }


def _patch(target: Manifest, operations: list[Manifest]) -> Manifest:
    # kustomize trims a patch, which would cost a file that stood last its final line break.
    ordered = [{key: each[key] for key in ("op", "value", "path") if key in each} for each in operations]
    return {"target": target | {"name": target["name"].replace(".", r"\.")}, "patch": dump(ordered)}


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _operations(old: Any, new: Any, path: str, *, is_guarded: bool = False) -> Iterator[Manifest]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old:
        for key in old | new:
            inner = f"{path}/{_escaped(key)}"
            if key not in new:
                yield {"op": "remove", "path": inner}
            else:
                yield from _operations(old.get(key), new[key], inner)
    elif isinstance(old, list) and isinstance(new, list) and old:
        yield from _list_operations(old, new, path)
    elif is_guarded:
        yield {"op": "test", "path": path, "value": old}
        yield {"op": "replace", "path": path, "value": new}
    else:
        if isinstance(new, dict | list):  # it would take the place of one that has been written since
            yield {"op": "test", "path": path, "value": old}
        yield {"op": "add", "path": path, "value": new}  # the server may have filled an old value in


def _list_operations(old: list[Any], new: list[Any], path: str) -> Iterator[Manifest]:
    """From the back, so that no operation moves the item of another."""
    matcher = SequenceMatcher(None, list(map(_identity, old)), list(map(_identity, new)), autojunk=False)
    for _, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
        paired = min(end - start, new_end - new_start)
        for at in reversed(range(start + paired, end)):
            yield _test(old, at, path)
            yield {"op": "remove", "path": f"{path}/{at}"}
        for offset, item in enumerate(new[new_start + paired : new_end]):
            at = start + paired + offset
            if end < len(old) and not offset:
                yield _test(old, end, path)
            yield {"op": "add", "path": f"{path}/{'-' if end == len(old) else at}", "value": item}
        for at, item in zip(range(start, start + paired), new[new_start:], strict=False):
            if old[at] == item:
                continue
            if _name(old[at]):
                yield _test(old, at, path)
            elif at and isinstance(item, str):  # the flag whose value this is
                yield _test(old, at - 1, path)
            yield from _operations(old[at], item, f"{path}/{at}", is_guarded=True)


def _name(item: Any) -> Any:
    return item.get("name") if isinstance(item, dict) else None


def _identity(item: Any) -> str:
    return json.dumps(_name(item) or item, sort_keys=True)


def _test(items: list[Any], at: int, path: str) -> Manifest:
    if _name(items[at]):
        return {"op": "test", "path": f"{path}/{at}/name", "value": _name(items[at])}
    return {"op": "test", "path": f"{path}/{at}", "value": items[at]}
