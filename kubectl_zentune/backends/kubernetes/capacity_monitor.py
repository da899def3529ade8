"""A cluster's spare capacity, kept current by watches, and the trials that wait for it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.free import Free
from kubectl_zentune.capacity.ledger import Ledger, Reservation
from kubectl_zentune.kube.cluster import Cluster, path_of
from kubectl_zentune.kube.informer import Informer, Status, under
from kubectl_zentune.kube.objects import LIMIT_RANGES, NODES, PODS, QUOTAS
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.jobs.pods import Manifest, Resource

NEVER_FITS_HINT = "Ask for less, or turn wait_resources off if the cluster grows on demand."
_HOLDING_RESOURCES = "status.phase!=Succeeded,status.phase!=Failed"
_REST = 4  # times as long as a pass took, so that a busy cluster costs a fifth of a core at most
_BLIND = {
    "Node": "You may not list and watch nodes, so trials wait for quota alone.",
    "Pod": "You may not list and watch pods in {where}, so the room that they take is not counted.",
    "ResourceQuota": "You may not list and watch resourcequotas in {where}, so trials do not wait for quota.",
}

Scope = tuple[Resource, str | None]
Answer = Literal["wait", "go", "never"]


@dataclass
class WaitingTrial:
    demand: Demand
    reservation: Reservation  # its placements are filled in when it may go
    answer: Answer = "wait"
    why: Failure | None = None  # what is in its way, or last was


def _name_of(item: Manifest) -> str:
    return f"{item['metadata'].get('namespace') or ''}/{item['metadata']['name']}"


class CapacityMonitor:
    """Shared by all studies of a process, so that two of them never count on the same GPU."""

    def __init__(
        self, cluster: Cluster, on_change: Callable[[], None] = lambda: None, *, everywhere: bool = False
    ) -> None:
        self._cluster, self._on_change, self._everywhere = cluster, on_change, everywhere
        self._ledger = Ledger()
        self._lock = threading.Condition()
        self._opening = threading.Lock()
        self._informers: dict[Scope, Informer] = {}
        self._denied: set[Scope] = set()
        self._warnings: list[str] = []
        self._waiting: dict[str, WaitingTrial] = {}  # by job, the oldest first
        self._is_stale = False  # whether their answers may be out of date
        self._rest_until = 0.0
        self._is_closed = False

    def cover(self, namespace: str) -> None:
        """Begin to follow what bears on trials in this namespace. Raises ClusterError in an outage."""
        with self._opening:
            is_wide = self._follow(NODES, None) or self._everywhere
            if not (is_wide and self._follow(PODS, None)):
                self._follow(PODS, namespace)
            for resource in (QUOTAS, LIMIT_RANGES):
                if not (self._everywhere and self._follow(resource, None, quietly=True)):
                    self._follow(resource, namespace)

    def _follow(self, resource: Resource, namespace: str | None, *, quietly: bool = False) -> bool:
        scope = (resource, namespace)
        if scope in self._informers or scope in self._denied:
            return scope in self._informers
        try:  # a watch would take seconds to believe a denial
            self._cluster.open_retried(path_of(resource, namespace), {"limit": 1}).read()
        except ClusterError as error:
            if error.status != 403:
                raise
            with self._lock:
                self._deny(scope, quietly=quietly)
            return False
        informer = Informer(
            self._cluster,
            resource,
            namespace,
            under(self._lock),
            on_change=partial(self._put, resource),
            on_delete=partial(self._drop, resource),
            on_status=partial(self._on_status, scope),
            key_of=_name_of,
            field_selector=_HOLDING_RESOURCES if resource == PODS else "",
        )
        with self._lock:
            if not self._is_closed:
                self._informers[scope] = informer.start()
        return True

    def _deny(self, scope: Scope, *, quietly: bool = False) -> None:
        resource, namespace = scope
        self._denied.add(scope)
        if resource == NODES:
            self._ledger.forget_nodes()
        if resource.kind in _BLIND and not quietly:
            self._warnings.append(_BLIND[resource.kind].format(where=namespace or "all namespaces"))

    def take_warnings(self) -> list[str]:
        with self._lock:
            warnings, self._warnings = self._warnings, []
            return warnings

    def _put(self, resource: Resource, item: Manifest) -> None:
        if self._ledger.put(resource.kind, item):
            self._wake()

    def _drop(self, resource: Resource, key: str, _last_state: Manifest | None = None) -> None:
        self._ledger.drop(resource.kind, *key.split("/"))
        self._wake()

    def _on_status(self, scope: Scope, status: Status) -> None:
        if status == "refused":
            self._deny(scope)
            for key in self._informers.pop(scope).keys:
                self._drop(scope[0], key)
        self._wake()

    def _wake(self) -> None:
        self._is_stale = True
        self._lock.notify_all()
        self._on_change()

    def _is_current(self) -> bool:
        return all(informer.synced and not informer.outage for informer in self._informers.values())

    @contextmanager
    def ledger(self, timeout: float = 0.0) -> Iterator[Ledger | None]:
        """The ledger, held still. None if it does not match the cluster within `timeout` seconds."""
        with self._lock:
            yield self._ledger if self._lock.wait_for(self._is_current, timeout) else None

    def ask(self, job: str, waiting: WaitingTrial) -> Answer:
        """Ask again until it is not `wait`. Whoever asks has all answered, so that the oldest goes first."""
        with self._lock:
            if waiting.answer == "wait" and job not in self._waiting:
                self._waiting[job], self._is_stale = waiting, True
            if self._is_stale and time.monotonic() >= self._rest_until:
                self._is_stale, began = False, time.thread_time()
                self._answer_waiting()
                self._rest_until = time.monotonic() + _REST * (time.thread_time() - began)
            return waiting.answer

    def track(self, job: str, reservation: Reservation) -> None:
        """Tell whose pods those of a job that already exists are."""
        with self._lock:
            self._ledger.reservations[job] = reservation

    def release(self, job: str) -> None:
        """The job no longer waits or holds capacity, and will hear nothing more."""
        with self._lock:
            self._waiting.pop(job, None)
            self._ledger.reservations.pop(job, None)
            self._wake()

    def _answer_waiting(self) -> None:
        if not self._is_current():
            outage = next((each.outage for each in self._informers.values() if each.outage), None)
            why = Failure("timeout", outage.message if outage else "The cluster's room is being read.")
            for waiting in self._waiting.values():
                waiting.why = why
            return
        free: Free | None = None
        for job, waiting in list(self._waiting.items()):
            free = free or self._ledger.free()
            placements = free.fit(waiting.demand)
            if placements is not None:
                free.take(placements)
                waiting.reservation.placements.extend(placements)
                self._ledger.reservations[job] = waiting.reservation
                self._waiting.pop(job).answer = "go"
                continue
            failure = self._ledger.never_fits(waiting.demand)
            waiting.why = failure or free.why_not(waiting.demand)
            if failure:
                self._waiting.pop(job).answer = "never"

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for informer in self._informers.values():
                informer.stop()
