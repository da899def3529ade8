"""Which kind of node a pod is on, as far as the node's labels say."""

from __future__ import annotations

from functools import lru_cache

from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.resources import NODES
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import INSTANCE_TYPE, STUDY_LABEL, Manifest

_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "amd.com/gpu.product-name",
    "cloud.google.com/gke-accelerator",
    "feature.node.kubernetes.io/cpu-model.vendor_id",
    "feature.node.kubernetes.io/cpu-model.family",
    "feature.node.kubernetes.io/cpu-model.id",
)


def node_kind(cluster: Cluster, pod: Manifest) -> dict[str, str]:
    """Empty where nodes have no such labels, or may not be read."""
    name = dig(pod, "spec", "nodeName")
    return dict(_labels(cluster, name, dig(pod, "metadata", "labels", STUDY_LABEL))) if name else {}


@lru_cache(maxsize=256)
def _labels(cluster: Cluster, name: str, _study: str | None) -> dict[str, str]:
    """Asked once a study, since a later node may have the same name."""
    try:
        node = cluster.find(NODES, None, name)
    except ZentuneError:
        return {}
    labels = dig(node or {}, "metadata", "labels") or {}
    models = {key: labels[key] for key in _MODEL_LABELS if key in labels}
    return models or {key: labels[key] for key in (INSTANCE_TYPE,) if key in labels}
