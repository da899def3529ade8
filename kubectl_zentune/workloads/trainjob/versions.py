"""Tells Trainer's releases apart. They share one API version, but not their fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.knobs.sizing import AUTOMATIC
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import SCHEMA_KIND, Manifest, Resource
from kubectl_zentune.pods.references import objects_of

API_VERSION = "trainer.kubeflow.org/v1alpha1"
SCHEMA = Resource(API_VERSION, SCHEMA_KIND, "", namespaced=False)
GRACE = "terminationGracePeriodSeconds"
POD_SPECS, POD_TEMPLATES, PATCHES = "podSpecOverrides", "podTemplateOverrides", "runtimePatches"
_TO_POD_PATCH = "trainingRuntimeSpec.template.spec.replicatedJobs.template.spec.template.spec"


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
