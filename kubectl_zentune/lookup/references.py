"""Find the objects that a job and its trials refer to, in its file or in the cluster."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from kubectl_zentune.kube.errors import NotServedError, before_any_trial, is_outage
from kubectl_zentune.kube.objects import has_labels
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import SCHEMA_KIND, Manifest, Reference, Resource
from kubectl_zentune.model.plan import PriorityClasses
from kubectl_zentune.workloads import kueue
from kubectl_zentune.workloads.base import Workload

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster

_POD_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)


def resolve_references(
    workload: Workload, documents: Sequence[Manifest], cluster: Cluster | None, namespace: str | None
) -> Workload:
    """The workload with what it refers to: from `documents` first, then from the cluster, else left out."""
    tried: set[Reference] = set()
    while True:
        wanted = [reference for reference in workload.wanted_references() if reference not in tried]
        if not wanted:
            return workload
        found = list(workload.references)
        for reference in wanted:
            tried.add(reference)
            matches = [each for each in (*found, *documents) if _is_named_by(each, reference)]
            if not matches and cluster:
                matches = _fetch(cluster, namespace or cluster.namespace, reference, workload)
            kept = matches if reference.resource.kind == "Service" else matches[-1:]
            found += [match for match in kept if match not in found]
        workload = type(workload)(workload.manifest, found)


def lacking_references(workload: Workload) -> list[Reference]:
    """The required references that have not been found."""
    return [reference for reference in unread_references(workload) if reference.required]


def unread_references(workload: Workload) -> list[Reference]:
    wanted = workload.wanted_references()
    return [each for each in wanted if not any(_is_named_by(has, each) for has in workload.references)]


def _is_named_by(document: Manifest, reference: Reference) -> bool:
    if not isinstance(document, dict) or document.get("kind") != reference.resource.kind:
        return False
    if reference.resource.kind == SCHEMA_KIND:
        return True
    if reference.label_selector:
        return has_labels(document, reference.label_selector)
    return bool(dig(document, "metadata", "name") == reference.name)


def _fetch(cluster: Cluster, namespace: str, reference: Reference, workload: Workload) -> list[Manifest]:
    try:
        if reference.resource.kind == SCHEMA_KIND:
            return _served_schema(cluster, workload)
        if reference.label_selector:
            return list(cluster.list(reference.resource, namespace, reference.label_selector))
        return [cluster.get(reference.resource, namespace, reference.name)]
    except ClusterError as error:
        _raise_if_unanswered(error)
        return [_refusal(reference, error)] if reference.required else []


def _refusal(reference: Reference, error: ClusterError) -> Manifest:
    """Stands in for an object, so that a verb that cannot do without it can say why it is missing."""
    is_absent = error.status == 404 and not isinstance(error, NotServedError)
    hint = error.hint
    if error.status == 403 and not reference.resource.namespaced:  # no Role can grant it
        hint = (
            f"Ask for a ClusterRole that may get {reference.resource.plural}, "
            "or add a copy of it to the job's file and pass that with -f."
        )
    return {
        "kind": "Status",
        "details": {"kind": reference.resource.kind, "name": reference.name},
        "reason": "NotFound" if is_absent else "Refused",
        "message": error.message,
        "hint": hint,
    }


def _served_schema(cluster: Cluster, workload: Workload) -> list[Manifest]:
    """What this cluster's version of the CRD accepts. Unlike the CRD itself, every user may read it."""
    job = workload.resource
    document = cluster.get_path(f"/openapi/v3/apis/{job.api_version}")
    for schema in (dig(document, "components", "schemas") or {}).values():
        if any(each.get("kind") == job.kind for each in schema.get("x-kubernetes-group-version-kind") or []):
            return [{"kind": SCHEMA_KIND, **workload.schema_summary(schema)}]
    return []


def read_priority_classes(cluster: Cluster) -> PriorityClasses:
    pods, queued = _listed(cluster, [_POD_CLASSES]), _listed(cluster, kueue.PRIORITY_CLASSES)
    defaults = (each.get("value", 0) for each in pods or [] if each.get("globalDefault"))
    return PriorityClasses(_values(pods), _values(queued), min(defaults, default=0))


def _listed(cluster: Cluster, versions: Iterable[Resource]) -> list[Manifest] | None:
    for resource in versions:
        try:
            return list(cluster.list(resource, None))
        except ClusterError as error:
            _raise_if_unanswered(error)
            if error.status != 404:
                return None
    return []


def _values(classes: list[Manifest] | None) -> dict[str, int] | None:
    return None if classes is None else {each["metadata"]["name"]: each.get("value", 0) for each in classes}


def _raise_if_unanswered(error: ClusterError) -> None:
    """Any other error only says that this user cannot have that object."""
    if is_outage(error) or error.status == 401:
        with before_any_trial():
            raise error
