"""Why Kueue keeps a trial suspended, or has suspended it again, as the job's Workload tells it."""

import re
import time
from collections.abc import Sequence

from kubectl_zentune.backends.kubernetes.diagnosis.obstacles import AT_ONCE, SOON, Obstacle
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.objects import condition, uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Failure, Waiting
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.kueue import JOB_LABEL, WORKLOADS
from kubectl_zentune.workloads.metadata import queue_of

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0  # between two looks; a trial may wait for hours
_TO_UNSUSPEND = 120.0  # an admitted job holds its quota, whether or not it can start
_NO_SUCH_QUEUE = re.compile(
    r"Queue \S* doesn't exist|ClusterQueue \S+ is inactive|terminating or missing|match ClusterQueue selector"
)
_FITS_NO_FLAVOR = re.compile(
    r"> maximum capacity|unavailable in ClusterQueue|untolerated taint|node affinity"
)
_MAY_FIT_LATER = re.compile(r"unused quota|preempt|topology", re.IGNORECASE)


class KueueAdmission:
    """Follows one job's Workload."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        self._versions = list(WORKLOADS)
        self._workloads: list[Manifest] | None = None  # None where they cannot be read
        self._pause, self._look_at = _FIRST_PAUSE, 0.0
        self._key, self._since, self._read_at = "", 0.0, 0.0

    def look(self, job: Manifest, warnings: Sequence[Manifest]) -> Failure | Waiting:
        """For a suspended job that has not run."""
        if time.monotonic() >= self._look_at:
            self._read(job)
            self._pause = min(self._pause * 1.3, _LONGEST_PAUSE)
            self._look_at = self._read_at + self._pause
        obstacle = obstacle_of(queue_of(job), self._workloads, warnings)
        if obstacle.key != self._key:
            self._key, self._since = obstacle.key, self._read_at
        if self._read_at - self._since >= obstacle.tolerated_seconds:
            return Failure(obstacle.reason, obstacle.message, obstacle.hint)
        return Waiting(job["metadata"]["name"], obstacle.message, held=obstacle.held)

    def timeout(self, job: Manifest) -> Failure | None:
        """For a job that was stopped. To its pods, the end of its time looks like any eviction."""
        if queue_of(job):
            self._read(job)
        conditions = [dig(each, "status", "conditions") for each in self._workloads or []]
        if not re.search(r"maximum ?execution ?time", str(conditions), re.IGNORECASE):
            return None
        return Failure(
            "timeout",
            "Kueue ended it after the job's max-exec-time-seconds.",
            "Raise that label of the job, or measure a speed, so that a trial ends sooner.",
        )

    def _read(self, job: Manifest) -> None:
        self._read_at, self._workloads = time.monotonic(), None
        while self._versions and self._workloads is None:
            try:
                found = self._cluster.list(self._versions[0], self._namespace, f"{JOB_LABEL}={uid_of(job)}")
                self._workloads = list(found)
            except ClusterError as error:
                if error.status not in (403, 404):
                    return
                del self._versions[0]


def obstacle_of(
    queue: str | None, workloads: Sequence[Manifest] | None, warnings: Sequence[Manifest] = ()
) -> Obstacle:
    waits = f"It is in the queue {queue}." if queue else "It is suspended."
    if workloads:
        return _of_workload(workloads[-1], waits)
    for event in warnings:
        if event.get("reason") == "WorkloadPriorityClassNotFound":
            hint = "Give --priority-class a class that exists."
            return Obstacle("class", "rejected", f"Kueue says: {event.get('message')}", AT_ONCE, hint=hint)
    if workloads is None and queue:
        waits += " Kueue's Workloads, which say why, cannot be read."
    elif queue:  # as when its priority class does not exist, so the start timeout runs
        return Obstacle("no workload", "timeout", f"Kueue has not yet taken it into the queue {queue}.")
    return Obstacle("queue", "timeout", waits, held=True)


def _of_workload(workload: Manifest, waits: str) -> Obstacle:
    finished, reserved = condition(workload, "Finished"), condition(workload, "QuotaReserved")
    if finished.get("status") == "True":
        hint = "Correct what the message names."
        return Obstacle("over", "rejected", f"Kueue gave it up: {finished.get('message')}", SOON, hint=hint)
    if dig(workload, "spec", "active") is False:
        why = condition(workload, "Evicted").get("message") or "The workload is deactivated"
        return Obstacle("over", "evicted", f"Kueue took it out of the queue: {why}", SOON)
    if condition(workload, "Admitted").get("status") == "True":
        hint = "Kueue's log says why it cannot. Ask whoever runs the cluster."
        words = "Kueue has admitted it, but has not started it."
        return Obstacle("admitted", "rejected", words, _TO_UNSUSPEND, held=True, hint=hint)
    why = reserved.get("message") or ""
    words = f"{waits} Kueue says: {why}" if why else waits
    if reserved.get("status") == "False" and _NO_SUCH_QUEUE.search(why):
        hint = "Check the job's queue-name label against `kubectl get localqueues`."
        return Obstacle("no queue", "rejected", words, SOON, held=True, hint=hint)
    # Each flavor has its own clause, and one that is only full now will do.
    if reserved.get("status") == "False" and _FITS_NO_FLAVOR.search(why) and not _MAY_FIT_LATER.search(why):
        hint = "The queue could not take this job even if it were empty. Ask for less, or name another queue."
        return Obstacle("too large", "quota", words, SOON, held=True, hint=hint)
    return Obstacle("queue", "timeout", words, held=True)
