"""Tells a pod that must wait its turn from one that no node could ever take."""

from __future__ import annotations

import re

from kubectl_zentune.backends.kubernetes.objects import condition, labels_of, uid_of
from kubectl_zentune.capacity.amounts import pod_amounts, read_amounts
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.faults import is_outage
from kubectl_zentune.kube.resources import EVENTS, NODES
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.pods import Manifest

_SUMMARY = re.compile(r"0/(\d+) nodes are available: (.*?)\.(?: |$)")
_WRONG_NODE = re.compile(r"didn't match Pod's node affinity|untolerated taint \{node-role\.kubernetes\.io/")
_MAY_GROW_LATER = re.compile(r"max .*reached|backoff")


def can_never_run(cluster: Cluster, namespace: str, pod: Manifest) -> bool:
    """Raises ClusterError only for an outage. What the user may not read is no evidence."""
    message = condition(pod, "PodScheduled").get("message") or ""
    try:
        if not (scheduler_rules_out(message) or fits_no_node(pod, cluster)):
            return False
        events = cluster.list(EVENTS, namespace, field_selector=f"involvedObject.uid={uid_of(pod)}")
        return not any(map(_promises_a_node, events))
    except ClusterError as error:
        if is_outage(error):
            raise
        return False


def scheduler_rules_out(message: str) -> bool:
    """Whether the scheduler's own words show that every node is of the wrong kind or too small."""
    if not (match := _SUMMARY.match(message)):
        return False
    # Since 1.33, emptying a node "is not helpful" exactly when the request is above what it has in all.
    too_small = f": {match[1]} Preemption is not helpful" in message
    reasons = re.split(r", (?=\d+ )", match[2])
    return all(_WRONG_NODE.search(why) or (too_small and " Insufficient " in why) for why in reasons)


def fits_no_node(pod: Manifest, cluster: Cluster) -> bool:
    requests, selector = pod_amounts(pod["spec"], "requests"), pod["spec"].get("nodeSelector") or {}
    any_node = False
    for node in cluster.list(NODES, None):
        any_node, room = True, read_amounts((node.get("status") or {}).get("allocatable"))
        large_enough = all(amount <= room.get(name, 0) for name, amount in requests.items())
        if large_enough and selector.items() <= labels_of(node).items():
            return False
    return any_node


def _promises_a_node(event: Manifest) -> bool:
    if event.get("reason") == "NotTriggerScaleUp":
        return bool(_MAY_GROW_LATER.search(event.get("message") or ""))
    return event.get("reason") in ("TriggeredScaleUp", "Nominated")  # Cluster Autoscaler; Karpenter
