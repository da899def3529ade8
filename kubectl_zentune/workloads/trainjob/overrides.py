"""How a TrainJob changes its runtime's pods. Each release has another field for it, under one API version."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from kubectl_zentune.knobs.sizing import AUTOMATIC
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import copied, dig, normal_path
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.references import objects_of
from kubectl_zentune.workloads.metadata import authored_marks
from kubectl_zentune.workloads.trainjob.runtime import CONTAINER, INITIALIZERS, SCHEMA

GRACE = "terminationGracePeriodSeconds"
POD_SPECS, POD_TEMPLATES, PATCHES = "podSpecOverrides", "podTemplateOverrides", "runtimePatches"
_TO_POD_PATCH = "trainingRuntimeSpec.template.spec.replicatedJobs.template.spec.template.spec"
FIXED_ENV = (CONTAINER, *INITIALIZERS)  # an override may not set these containers' variables
_MOST_PATCHES = 16
_MANAGER = "zentune/trial"
_KUEUE_INDEX = "kueue.x-k8s.io/trainjob-override-idx"
_KUEUE_MARKS = {"kueue.x-k8s.io/podset", "kueue.x-k8s.io/workload"}
# The lists that a strategic merge joins item by item. Any other list is replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("imagePullSecrets", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
}


@dataclass(frozen=True, order=True)
class Release:
    """A Trainer release, as far as its schema tells."""

    name: str
    field: str  # of the spec, for overrides


V2_0, V2_1 = Release("2.0", POD_SPECS), Release("2.1", POD_TEMPLATES)
V2_2, V2_3 = Release("2.2", PATCHES), Release("2.3", PATCHES)


def summary_of(schema: Manifest) -> Manifest:
    """The part of a TrainJob's OpenAPI schema that `release_of` reads."""
    fields = _properties(_properties(schema).get("spec"))
    patch = dig(fields, PATCHES, "items")
    for key in _TO_POD_PATCH.split("."):
        patch = _properties(patch).get(key) or {}
        patch = patch.get("items") or patch
    return {"specFields": list(fields), "podPatchFields": list(_properties(patch))}


def release_of(spec: Manifest, references: Sequence[Manifest]) -> Release:
    """The one that the cluster serves; with no cluster, the newest that knows the job's fields."""
    for schema in objects_of(references, SCHEMA):
        older = (each for each in (V2_0, V2_1) if each.field in schema["specFields"])
        return next(older, V2_3 if GRACE in schema.get("podPatchFields", [GRACE]) else V2_2)
    if spec.get(POD_SPECS):
        return V2_0
    is_automatic = dig(spec, "trainer", "numProcPerNode") in AUTOMATIC
    is_older = is_automatic or any(spec.get(key) for key in (POD_TEMPLATES, "labels", "annotations"))
    return V2_1 if is_older and not spec.get(PATCHES) else V2_3


def check_release(spec: Manifest, release: Release) -> None:
    for field in (POD_SPECS, POD_TEMPLATES, PATCHES):
        if spec.get(field) and field != release.field:
            raise InputError(
                f"Trainer {release.name} does not know spec.{field}, and would drop it.",
                f"Write those overrides as spec.{release.field}.",
            )


def _properties(schema: Manifest | None) -> Manifest:
    return (schema or {}).get("properties") or {}


def merged(base: Any, patch: Any, key: str = "") -> Any:
    """Kubernetes' strategic merge, for a pod template. The result shares nothing with its arguments."""
    if isinstance(base, dict) and isinstance(patch, dict):
        return {name: merged(base.get(name), patch.get(name), name) for name in base | patch}
    by = _MERGE_KEYS.get(key)
    if by and isinstance(base, list) and isinstance(patch, list):
        patches = {str(dig(item, by)): item for item in patch}
        kept = [merged(item, patches.pop(str(dig(item, by)), None)) for item in base]
        return kept + copied(list(patches.values()))
    is_empty = patch in ("", []) or (key == "readOnly" and not patch)  # Trainer leaves these out
    return copied(base if patch is None or (is_empty and base is not None) else patch)


def pod_overrides(spec: Manifest) -> Iterator[tuple[str, Manifest]]:
    """The replicated job's name and a partial pod template, in the order in which they are merged."""
    for field in (POD_SPECS, POD_TEMPLATES):
        for index, entry in enumerate(validation.mappings(spec.get(field), f"spec.{field}")):
            rest = {key: value for key, value in entry.items() if key != "targetJobs"}
            template = {"spec": rest} if field == POD_SPECS else rest
            validation.check_template_shape(template, f"spec.{field}[{index}]")
            for target in validation.mappings(entry.get("targetJobs"), f"spec.{field}[{index}].targetJobs"):
                yield str(target.get("name")), template
    for index, entry in enumerate(validation.mappings(spec.get(PATCHES), f"spec.{PATCHES}")):
        path = f"spec.{PATCHES}[{index}]...replicatedJobs"
        for job in validation.mappings(dig(_job_set(entry), "spec", "replicatedJobs"), path):
            template = dig(job, "template", "spec", "template")
            validation.check_template_shape(template, f"{path}.{job.get('name')}")
            yield str(job.get("name")), template or {}


def job_set_marks(spec: Manifest) -> Iterator[Manifest]:
    """The labels and annotations that the job gives to its JobSet."""
    patched = (dig(_job_set(entry), "metadata") for entry in spec.get(PATCHES) or [])
    for marks in filter(None, [spec, *patched]):
        validation.check_metadata_shape(marks, "spec" if marks is spec else f"spec.{PATCHES}...metadata")
        yield {key: marks[key] for key in ("labels", "annotations") if marks.get(key)}


def authored_spec(manifest: Manifest) -> Manifest:
    """A copy of the spec with the user's overrides, and none of Kueue's."""
    spec: Manifest = copied(manifest["spec"])
    first_of_kueue = str(dig(manifest, "metadata", "annotations", _KUEUE_INDEX))
    for field in spec.keys() & {POD_SPECS, POD_TEMPLATES, PATCHES}:
        entries = (spec[field] or [])[: int(first_of_kueue) if first_of_kueue.isdecimal() else None]
        spec[field] = [entry for entry in entries if not _is_kueues(entry)]
        for entry in spec[field]:
            entry.pop("time", None)
            _drop_tools_marks(entry)
        if not spec[field]:
            del spec[field]
    return spec


def override_for(template: Manifest, edited: Manifest, release: Release) -> Manifest:
    """What must be merged into a pod template to get `edited`, as far as an override can hold it."""
    old, new = template["spec"], edited["spec"]
    pod: Manifest = {"volumes": _new_items(old, new, "volumes")}
    for key in ("initContainers", "containers"):
        changes = map(_container_override, old.get(key) or [], new.get(key) or [])
        pod[key] = [change for change in changes if change.keys() != {"name"}]
    if release >= V2_3:
        pod[GRACE] = new.get(GRACE)
    if new.get("affinity") != old.get("affinity"):
        pod["affinity"] = new.get("affinity")
    marks = {}
    if release != V2_0:
        for key in ("labels", "annotations"):
            had, wanted = dig(template, "metadata", key) or {}, dig(edited, "metadata", key) or {}
            marks[key] = {name: value for name, value in wanted.items() if had.get(name) != value}
    return _filled({"metadata": _filled(marks), "spec": _filled(pod)})


def _container_override(old: Manifest, new: Manifest) -> Manifest:
    mounts = []
    for mount in _new_items(old, new, "volumeMounts"):
        replaced = mount_at(old, normal_path(mount.get("mountPath")))
        if replaced.get("readOnly") and not mount.get("readOnly"):
            raise InputError(
                f"{mount['mountPath']} is mounted read-only, and a TrainJob cannot undo that.",
                "Give --scratch a folder below it.",
            )
        # Mounts merge by their path as it is written.
        mounts.append(mount | {"mountPath": replaced.get("mountPath", mount.get("mountPath"))})
    env = [] if old.get("name") in FIXED_ENV else _new_items(old, new, "env")
    return _filled({"name": old.get("name"), "env": env, "volumeMounts": mounts})


def add_overrides(spec: Manifest, templates: Mapping[str, Manifest], release: Release) -> None:
    """Changes `spec`: merges these partial pod templates, by replicated job, after all others."""
    entries = list(spec.get(release.field) or [])
    taken = {str(entry.get("manager")) for entry in entries}
    names = (_MANAGER if number == 1 else f"{_MANAGER}-{number}" for number in count(1))
    managers = (name for name in names if name not in taken)
    pending = {name: copied(template) for name, template in templates.items() if template}
    while pending:
        now = pending
        pending = _filled({name: _take_repeated_mounts(template) for name, template in now.items()})
        entries += _entries(now, release, next(managers))
    if release.field == PATCHES and len(entries) > _MOST_PATCHES:
        raise InputError(
            f"To protect the job's volumes, a trial needs {len(entries)} runtimePatches, "
            f"and Trainer allows {_MOST_PATCHES}.",
            "Join some of the job's own patches, or let trials write with --writable VOLUME.",
        )
    if entries:
        spec[release.field] = entries


def _entries(templates: Mapping[str, Manifest], release: Release, manager: str) -> list[Manifest]:
    if release.field != PATCHES:
        return [
            {"targetJobs": [{"name": name}], **(template["spec"] if release == V2_0 else template)}
            for name, template in templates.items()
        ]
    jobs = [{"name": name, "template": {"spec": {"template": each}}} for name, each in templates.items()]
    return [{"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}]


def _take_repeated_mounts(template: Manifest) -> Manifest:
    """The CRD lets one override mount a volume only once in a container, so the rest go in the next."""
    rest: Manifest = {}
    for key in ("initContainers", "containers"):
        for container in dig(template, "spec", key) or []:
            mounts = container.get("volumeMounts") or []
            first = list({mount["name"]: mount for mount in reversed(mounts)}.values())
            repeated = [mount for mount in mounts if mount not in first]
            if repeated:
                container["volumeMounts"] = [mount for mount in mounts if mount in first]
                rest.setdefault(key, []).append({"name": container["name"], "volumeMounts": repeated})
    return {"spec": rest} if rest else {}


def _job_set(patch: Manifest) -> Any:
    return dig(patch, "trainingRuntimeSpec", "template")


def _is_kueues(entry: Manifest) -> bool:
    marks = {name for key in ("labels", "annotations") for name in dig(entry, "metadata", key) or {}}
    return str(entry.get("manager")).startswith("kueue.x-k8s.io/") or bool(marks & _KUEUE_MARKS)


def _drop_tools_marks(entry: Manifest) -> None:
    jobs = [job.get("template") for job in dig(_job_set(entry), "spec", "replicatedJobs") or []]
    for holder in (entry, _job_set(entry), *jobs, *(dig(job, "spec", "template") for job in jobs)):
        if isinstance(dig(holder, "metadata"), dict):
            holder["metadata"] = authored_marks(holder["metadata"])


def mount_at(container: Manifest, path: str) -> Manifest:
    mounts = container.get("volumeMounts") or []
    return next((mount for mount in mounts if normal_path(mount.get("mountPath")) == path), {})


def _new_items(old: Manifest, new: Manifest, key: str) -> list[Manifest]:
    return [item for item in new.get(key) or [] if item not in (old.get(key) or [])]


def _filled(holder: Manifest) -> Manifest:
    return {key: value for key, value in holder.items() if value}
