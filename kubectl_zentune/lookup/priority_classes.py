"""Reads the cluster's priority classes, as far as the user may."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from kubectl_zentune.kube.errors import before_any_trial, is_outage
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, Resource
from kubectl_zentune.model.plan import PriorityClasses
from kubectl_zentune.workloads.kueue import PRIORITY_CLASSES as KUEUE_CLASSES

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster

_POD_CLASSES = Resource("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", namespaced=False)


def read_priority_classes(cluster: Cluster) -> PriorityClasses:
    pods, kueue = _listed(cluster, [_POD_CLASSES]), _listed(cluster, KUEUE_CLASSES)
    defaults = (each.get("value", 0) for each in pods or [] if each.get("globalDefault"))
    return PriorityClasses(_values(pods), _values(kueue), min(defaults, default=0))


def _listed(cluster: Cluster, versions: Iterable[Resource]) -> list[Manifest] | None:
    for resource in versions:
        try:
            return list(cluster.list(resource, None))
        except ClusterError as error:
            if is_outage(error) or error.status == 401:
                with before_any_trial():
                    raise
            if error.status != 404:
                return None
    return []


def _values(classes: list[Manifest] | None) -> dict[str, int] | None:
    return None if classes is None else {each["metadata"]["name"]: each.get("value", 0) for each in classes}
