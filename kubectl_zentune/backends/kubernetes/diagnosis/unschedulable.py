"""Tells a pod that must wait its turn from one that no node could ever take."""

from __future__ import annotations

import re

from kubectl_zentune.capacity.amounts import is_device
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.nodes import ClusterNode, NodeTable
from kubectl_zentune.capacity.packing import places
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import is_outage
from kubectl_zentune.kube.pod_status import condition, uid_of
from kubectl_zentune.kube.resources import EVENTS, NODES
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, PodSet

_SUMMARY = re.compile(r"0/(\d+) nodes are available: (.*?)\.(?: |$)")
_WRONG_NODE = re.compile(r"didn't match Pod's node affinity|untolerated taint \{node-role\.kubernetes\.io/")
_MAY_GROW_LATER = re.compile(r"max .*reached|backoff")


def can_never_run(cluster: Cluster, namespace: str, pod: Manifest, *, has_waited_long: bool) -> bool:
    """Raises ClusterError only for an outage. What the user may not read is no evidence."""
    try:
        if not _no_node_could_take(cluster, pod, has_waited_long):
            return False
        events = cluster.list(EVENTS, namespace, field_selector=f"involvedObject.uid={uid_of(pod)}")
        return not any(map(_promises_a_node, events))
    except ClusterError as error:
        if is_outage(error):
            raise
        return False


def _no_node_could_take(cluster: Cluster, pod: Manifest, has_waited_long: bool) -> bool:
    message = condition(pod, "PodScheduled").get("message") or ""
    ruled_out = scheduler_rules_out(message)
    # To the scheduler, a node whose device plugin restarts is too small. Only the node itself shows more.
    if ruled_out and not any(map(is_device, re.findall(r"Insufficient (\S+)", message))):
        return True
    try:
        table = NodeTable(map(ClusterNode.of, cluster.list(NODES, None)))
    except ClusterError as error:
        if is_outage(error):
            raise
        return ruled_out and has_waited_long
    [shape] = Demand.of([PodSet("", 1, pod, "")], "").shapes
    return (
        bool(table.nodes) and not places(table.total_someday(), shape.pod, table.selected(shape.rules)).any()
    )


def scheduler_rules_out(message: str) -> bool:
    """Whether the scheduler's own words show that every node is of the wrong kind or too small."""
    match = _SUMMARY.match(message)
    if not match:
        return False
    # Since 1.33, emptying a node "is not helpful" exactly when the request is above what it has in all.
    too_small = f": {match[1]} Preemption is not helpful" in message
    reasons = re.split(r", (?=\d+ )", match[2])
    return all(_WRONG_NODE.search(why) or (too_small and " Insufficient " in why) for why in reasons)


def _promises_a_node(event: Manifest) -> bool:
    if event.get("reason") == "NotTriggerScaleUp":
        return bool(_MAY_GROW_LATER.search(event.get("message") or ""))
    return event.get("reason") in ("TriggeredScaleUp", "Nominated")  # Cluster Autoscaler; Karpenter
