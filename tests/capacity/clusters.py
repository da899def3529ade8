"""Small nodes, pods and demands."""

from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.ledger import Ledger
from kubectl_zentune.model.jobs.pods import PodSet

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def amounts(gpu=None, **others):
    return others | ({GPU: gpu} if gpu else {})


def node(name, labels=None, spec=None, **total):
    metadata = {"name": name, "labels": {"host": name} | (labels or {})}
    status = {"allocatable": amounts(**{"pods": 110, "cpu": 64, "memory": "256Gi"} | total)}
    return {"kind": "Node", "metadata": metadata, "spec": spec or {}, "status": status}


def gpus_down(name, capacity, allocatable=0):
    """A node whose device plugin is not serving all of its GPUs."""
    made = node(name)
    made["status"]["capacity"] = made["status"]["allocatable"] | {GPU: capacity}
    made["status"]["allocatable"] |= {} if allocatable is None else {GPU: allocatable}
    return made


def pod_spec(spec=None, **requests):
    return {"containers": [{"name": "main", "resources": {"requests": amounts(**requests)}}], **(spec or {})}


def pod(name, on, labels=None, phase="Running", owner="Job", namespace="team", **requests):
    metadata = {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [{"kind": owner}]}
    spec = pod_spec({"nodeName": on}, **requests)
    return {"kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": phase}}


def quota(hard, used=None, **spec):
    metadata = {"name": "share", "namespace": "team"}
    return {
        "kind": "ResourceQuota",
        "metadata": metadata,
        "spec": {"hard": hard, **spec},
        "status": {"used": used},
    }


def pods(count, spec=None, **requests):
    return PodSet("Worker", count, {"spec": pod_spec(spec, **requests)}, "main")


def demand(*pod_sets, namespace="team"):
    return Demand.of(pod_sets, namespace, {"job": "ours"})


def ledger_of(*objects):
    ledger = Ledger()
    for each in objects:
        ledger.put(each["kind"], each)
    return ledger


def verdict(ledger, wanted):
    assert ledger.free().holds(wanted) == (ledger.free().fit(wanted) is not None)
    if ledger.free().holds(wanted):
        return "fits"
    return "never" if ledger.never_fits(wanted) else "waits"


def node_affinity(*terms):
    listed = [
        {
            "matchExpressions": [
                {"key": key, "operator": operator, "values": values} for key, operator, *values in term
            ]
        }
        for term in terms
    ]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}}


def pod_affinity(kind, topology, **labels):
    return {
        "affinity": {kind: {REQUIRED: [{"topologyKey": topology, "labelSelector": {"matchLabels": labels}}]}}
    }
