"""Follows what keeps one trial from starting, and tells a wait for its turn from one that is in vain."""

import re
import time
from contextlib import suppress

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.backends.kubernetes.diagnosis.exits import disruption_of, failed_preparation
from kubectl_zentune.backends.kubernetes.diagnosis.obstacles import SLOW_FAULT, Obstacle, find_obstacles
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.capacity.amounts import is_device, pod_amounts
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.nodes import ClusterNode, NodeTable
from kubectl_zentune.capacity.packing import places
from kubectl_zentune.isolation.pod_groups import VOLCANO_GROUPS
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import is_outage
from kubectl_zentune.kube.logs import LogSource, read_log
from kubectl_zentune.kube.objects import EVENTS, NODES, condition, uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Failure, Waiting
from kubectl_zentune.model.jobs.manifests import all_containers, dig
from kubectl_zentune.model.jobs.pods import Manifest, PodSet

_FIRST_PODS_SECONDS = 2.5
_NO_PODS_SECONDS = 10.0
_KEPT_LINES = 200  # of an init container that failed
_SUMMARY = re.compile(r"0/(\d+) nodes are available: (.*?)\.(?: |$)")
_WRONG_NODE = re.compile(r"didn't match Pod's node affinity|untolerated taint \{node-role\.kubernetes\.io/")
_MAY_GROW_LATER = re.compile(r"max .*reached|backoff")


class Startup:
    def __init__(self, cluster: Cluster, namespace: str, run: TrialRun) -> None:
        self._cluster, self._namespace, self._run = cluster, namespace, run
        self._pod_sets = run.workload.pod_sets()
        self._began = time.monotonic()
        self._ask_at = self._began + _FIRST_PODS_SECONDS
        self._queue: str | None = None
        self._since: dict[str, float] = {}
        self._hopeless: dict[str, bool] = {}

    def look(self, snapshot: Snapshot, waiting: list[Manifest]) -> Failure | Waiting:
        """`waiting` are the live pods whose training container has not started."""
        now, job = time.monotonic(), self._run.job
        waiting = [pod for pod in waiting if "deletionTimestamp" not in pod["metadata"]]
        obstacles = find_obstacles(snapshot, waiting, self._pod_sets)
        self._since = {obstacle.key: self._since.get(obstacle.key, now) for obstacle in obstacles}
        for failure in filter(None, map(self._dead_on_arrival, waiting)):
            return failure
        for obstacle in obstacles:
            if self._is_final(obstacle, now - self._since[obstacle.key]):
                return Failure(obstacle.reason, obstacle.message)
        if obstacles:
            first = min(obstacles, key=lambda obstacle: obstacle.tolerated_seconds)
            return Waiting(job, first.message, first.reason, first.held)
        queue = None if snapshot.pods else self._queue_that_holds(now)
        if queue:
            return Waiting(job, f"It has no pods yet, and waits in {queue}.", held=True)
        if snapshot.pods or now - self._began < _NO_PODS_SECONDS:
            return Waiting(job, "Its pods are starting.")
        return Waiting(job, "The job has no pods yet. Its operator or its gang scheduler holds it.")

    def _queue_that_holds(self, now: float) -> str | None:
        """Under Volcano, an operator makes no pod until the job's group has had its turn."""
        if now >= self._ask_at:
            self._ask_at = now + _NO_PODS_SECONDS
            try:
                group = self._cluster.find(VOLCANO_GROUPS, self._namespace, self._run.job)
            except ClusterError:
                group = None
            self._queue = self._run.workload.scheduler_queue()
            if group:
                is_pending = dig(group, "status", "phase") in (None, "Pending")
                self._queue = f"the queue {dig(group, 'spec', 'queue') or 'default'}" if is_pending else None
        return self._queue

    def _is_final(self, obstacle: Obstacle, waited: float) -> bool:
        if waited < obstacle.tolerated_seconds:
            return False
        pod = obstacle.unscheduled
        if pod is None:
            return True
        spec, is_long = pod["spec"], waited >= SLOW_FAULT
        shape = repr((pod_amounts(spec, "requests"), spec.get("nodeSelector"), spec.get("affinity"), is_long))
        if shape not in self._hopeless:  # listing the nodes is costly, so like pods share one answer
            with suppress(ClusterError):
                self._hopeless[shape] = can_never_run(
                    self._cluster, self._namespace, pod, has_waited_long=is_long
                )
        return self._hopeless.get(shape, False)

    def _dead_on_arrival(self, pod: Manifest) -> Failure | None:
        disruption = disruption_of(pod, gone=False)
        if disruption:
            return disruption.failure
        replica = self._run.workload.replica_of(pod)
        failed = failed_preparation(pod, trains=replica is not None)
        if not failed:
            return None
        container, ending = failed
        name, log = pod["metadata"]["name"], b""
        with suppress(ClusterError):
            log = b"".join(read_log(self._cluster, LogSource(self._namespace, name, container), _KEPT_LINES))
        path = log_path(self._run.folder, replica or self._run.workload.replica_names()[0])
        if log and not path.exists():
            path.write_bytes(log)
        last_line = log.decode(errors="replace").strip().rpartition("\n")[2][:300] or ending.message
        message = f"The container {container} of {name} exited with {ending.code}. {last_line}".strip()
        specs = [pod_set.template.get("spec") or {} for pod_set in self._pod_sets]
        authored = {each["name"] for spec in specs for each in all_containers(spec)}
        if container not in authored:  # the operator's own wait for the master, say: no fault of the trial's
            return Failure("evicted", message)
        return Failure("oom-cpu" if ending.oom_killed else "crashed", message)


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
    room = places(table.total_someday(), shape.pod, table.selected(shape.rules))
    return bool(table.nodes) and not room.any()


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
