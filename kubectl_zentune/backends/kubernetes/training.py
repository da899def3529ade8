"""The training containers of one trial, taken together: when they started, and how and when they ended."""

import math
import threading
from dataclasses import replace
from functools import lru_cache

from kubectl_zentune.backends.base import log_path
from kubectl_zentune.backends.kubernetes.context import Attempt
from kubectl_zentune.backends.kubernetes.log_index import indexed_pod
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.backends.kubernetes.replica import ReplicaFollower, training_start
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.objects import NODES, container_status, start_of, uid_of
from kubectl_zentune.logs.diagnosis import root_cause
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.events import Event, Failure, Placed, Started, Timed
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


class Training:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._cluster, self._run = attempt, attempt.study.cluster, attempt.run
        run = attempt.run
        self._containers = run.workload.replica_containers()
        saved = {name: indexed_pod(log_path(run.folder, name)) for name in self._containers}
        self._saved = {name: uid for name, uid in saved.items() if uid}
        self._starters = set(run.workload.starting_replicas())
        self._lock = threading.Lock()  # log threads send samples
        self._origin: float | None = None
        self.replicas: dict[str, ReplicaFollower] = {}
        self.started = False
        self.unseen_seconds = 0.0  # how long the pods may have run with nobody looking

    def observe(self, snapshot: Snapshot) -> list[Manifest]:
        """Take in the pods' state. Returns the live pods whose work has not begun."""
        waiting, fresh = [], []
        for pod in snapshot.pods:
            name, gone = self._name_of(pod), uid_of(pod) in snapshot.gone
            if name in self._containers and name not in self.replicas:
                made = self._meet(name, pod)
                if made:
                    with self._lock:
                        self.replicas[name] = made
                    fresh.append((made, pod))
            replica = self.replicas.get(name or "")
            if replica is None:
                if not gone:
                    waiting.append(pod)
            elif replica.uid == uid_of(pod):
                replica.observe(pod, gone=gone)
        if self.all_began or self.exited():
            self._announce()
        for replica, pod in fresh:
            self._tell_node(replica, pod)
            replica.follow(self._attempt.stopping)
        for replica in self.exited():
            replica.finish()
        self.raise_log_errors()
        return waiting

    def _tell_node(self, replica: ReplicaFollower, pod: Manifest) -> None:
        node = dig(pod, "spec", "nodeName")
        if node and replica.name.endswith("-0"):  # for its whole set
            labels = _node_kind(self._cluster, node, dig(pod, "metadata", "labels", STUDY_LABEL))
            if labels:
                self._attempt.emit(Placed(self._run.job, replica.name, dict(labels)))

    def raise_log_errors(self) -> None:
        for replica in self.replicas.values():
            if replica.follower.error:
                raise replica.follower.error

    @property
    def all_began(self) -> bool:
        return len(self.replicas) == len(self._containers)

    @property
    def all_exited(self) -> bool:
        return len(self.exited()) == len(self._containers)

    @property
    def has_run(self) -> bool:
        return bool(self.replicas or self._saved)

    def exited(self) -> list[ReplicaFollower]:
        """In the order of their exits."""
        return sorted((r for r in self.replicas.values() if r.exit), key=lambda r: r.end() or math.inf)

    def crashed(self) -> list[ReplicaFollower]:
        return [replica for replica in self.exited() if replica.exit and replica.exit.code]

    def finishers(self) -> list[ReplicaFollower]:
        """The replicas whose exits, in order, completed the training; empty if it is not complete."""
        succeeded: list[ReplicaFollower] = []
        for replica in self.exited():
            if replica.exit and not replica.exit.code:
                succeeded.append(replica)
                if self._run.workload.is_finished(frozenset(each.name for each in succeeded)):
                    return succeeded
        return []

    def disruption(self) -> Failure | None:
        """The cluster's doing, unless a crash came first. Peers crash when one of them is evicted."""
        for name in self._saved.keys() - self.replicas.keys():
            return Failure("evicted", f"The pod of {name} was deleted while no process followed the trial.")
        first_crash = min((r.exit.finished or math.inf for r in self.crashed() if r.exit), default=math.inf)
        found = (replica.disruption for replica in self.replicas.values())
        return next((each.failure for each in found if each and each.at <= first_crash), None)

    def close(self) -> None:
        for replica in list(self.replicas.values()):
            replica.follower.stop()
        for replica in self.replicas.values():
            replica.close()

    def outcome(self) -> Failure | None:
        """For closed logs, once a replica has crashed or the training is complete."""
        finishers = self.finishers()
        # What fails after the training is complete only lost its peer, as the operator sees it too.
        last = max((r.exit.finished or math.inf for r in finishers if r.exit), default=math.inf)
        counted = [r for r in self.exited() if r.exit and (r.exit.finished or -math.inf) <= last]
        failures = list(filter(None, (replica.failure() for replica in counted)))
        if failures:
            return root_cause(failures)
        for replica in counted:
            if replica.follower.gap:  # its last value may be missing, and an earlier one is not the result
                return Failure("evicted", f"The log of {replica.name} was cut short: {replica.follower.gap}")
        return None

    def failure_behind_exits(self, message: str) -> Failure:
        """For closed logs of a job that has failed although its containers exited with 0."""
        failures = list(filter(None, (replica.failure_in_log() for replica in self.finishers())))
        return root_cause(failures) or Failure("crashed", message)

    def seconds(self) -> float:
        if not (self.started and self.replicas):
            return 0.0
        deciding = self.finishers() or self.crashed()[:1]
        ends = list(filter(None, (replica.end() for replica in deciding)))
        disrupted = [r.disruption.at for r in self.replicas.values() if r.disruption and r.disruption.at > 0]
        end = max(ends or disrupted, default=self._cluster.now())
        first_exit = min((r.end() or end for r in self.replicas.values()), default=end)
        start = self._origin or training_start((r.span for r in self.replicas.values()), min(first_exit, end))
        return max(end - start, 0.0)

    def _name_of(self, pod: Manifest) -> str | None:
        """A pod with no index is the replica that it was before, or else the first that is free."""
        choices = self._run.workload.replica_choices(pod)
        if len(choices) > 1:
            taken = self._saved | {name: replica.uid for name, replica in self.replicas.items()}
            own = [name for name in choices if taken.get(name) == uid_of(pod)]
            choices = own or [name for name in choices if name not in taken] or choices
        return choices[0] if choices else None

    def _meet(self, name: str, pod: Manifest) -> ReplicaFollower | None:
        container = self._containers[name]
        if not container_status(pod, container) or self._saved.get(name, uid_of(pod)) != uid_of(pod):
            return None
        started = start_of(pod, container)
        return None if started is None else ReplicaFollower(self._attempt, name, pod, started, self._relay)

    def _announce(self) -> None:
        with self._lock:
            if not self.started:
                self.started = True
                now = self._cluster.now()
                ago = now - max(replica.span.started for replica in self.replicas.values())
                ago = min(max(ago - 0.5, 0.001), self.unseen_seconds)
                idle = max(now - max(replica.stopped_at for replica in self.replicas.values()), 0.0)
                self._attempt.emit(Started(self._run.job, ago, min(idle, ago)))

    def _relay(self, event: Event) -> None:
        with self._lock:
            if self._starters.isdisjoint(self.replicas):
                return  # what a worker prints while it waits for its launcher
        self._announce()  # an elastic job trains while some of its pods still wait
        if isinstance(event, Timed):
            with self._lock:
                spans = (replica.span for replica in self.replicas.values())
                self._origin = self._origin or training_start(spans, event.at)
            event = replace(event, at=max(event.at - self._origin, 0.0))
        self._attempt.emit(event)


@lru_cache(maxsize=256)
def _node_kind(cluster: Cluster, name: str, _study: str | None) -> dict[str, str]:
    """The labels that tell a node's kind. Empty where nodes have none, or may not be read.

    Asked once a study, since a later node may have the same name.
    """
    try:
        node = cluster.find(NODES, None, name)
    except ZentuneError:
        return {}
    labels = dig(node or {}, "metadata", "labels") or {}
    models = {key: labels[key] for key in _MODEL_LABELS if key in labels}
    return models or {key: labels[key] for key in (INSTANCE_TYPE,) if key in labels}
