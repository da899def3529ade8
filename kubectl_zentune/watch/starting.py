"""Picks the queued studies that start now, within the limits and the cluster's spare capacity."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_zentune.capacity.demand import Placement
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.watch.job_tracker import JobTracker
from kubectl_zentune.watch.queue.ordering import choose
from kubectl_zentune.watch.queue.study_queue import Entry, StudyQueue
from kubectl_zentune.watch.status import Listener

if TYPE_CHECKING:
    from kubectl_zentune.backends.waiting.capacity_monitor import CapacityMonitor
    from kubectl_zentune.capacity.free import Free


class Admission:
    def __init__(
        self,
        cluster: Cluster,
        queue: StudyQueue,
        tracker: JobTracker,
        listener: Listener,
        on_capacity_change: Callable[[], None],
        *,
        everywhere: bool,
    ) -> None:
        self._cluster, self._queue, self._tracker, self._listener = cluster, queue, tracker, listener
        self._on_capacity_change, self._everywhere = on_capacity_change, everywhere
        self._monitor: CapacityMonitor | None = None
        self._making = threading.Lock()

    def monitor(self) -> CapacityMonitor:
        """Made on first use, in any thread: without `wait_resources`, no node or pod is ever read."""
        from kubectl_zentune.backends.waiting.capacity_monitor import CapacityMonitor

        with self._making:
            self._monitor = self._monitor or CapacityMonitor(
                self._cluster, self._on_capacity_change, everywhere=self._everywhere
            )
            return self._monitor

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()

    def pick(self) -> list[Entry]:
        queue = self._queue
        ready = [entry for entry in queue.waiting.values() if not entry.deferred]
        free, held = self._look(ready) if any(entry.size.demand for entry in ready) else (None, {})
        waiting = [
            queue.work(entry)
            for entry in queue.waiting.values()  # not `ready`: the look may have refused some
            if not entry.deferred and (free or not entry.size.demand)
        ]
        running = [queue.work(entry, held.get(entry.study_id, ())) for entry in queue.running.values()]
        chosen = [queue.waiting.pop(work.key) for work in choose(waiting, running, queue.slots, free)]
        if free:
            self._explain_waits(free)
        return chosen

    def _explain_waits(self, free: Free) -> None:
        for entry in self._queue.waiting.values():
            demand = entry.size.demand
            if demand and not entry.note and not free.holds(demand):
                entry.note = free.why_not(demand).message
                self._listener.event("waits", entry.record.label, entry.note)

    def _look(self, ready: list[Entry]) -> tuple[Free | None, dict[str, list[Placement]]]:
        """What is free and what running studies hold. Refuses the studies that could never fit."""
        from kubectl_zentune.backends.waiting.backend import NEVER_FITS_HINT

        monitor, demands = (
            self.monitor(),
            [(entry, entry.size.demand) for entry in ready if entry.size.demand],
        )
        try:
            for namespace in {demand.namespace for _, demand in demands}:
                monitor.cover(namespace)
        except ClusterError:
            return None, {}  # the next re-check tries again
        for warning in monitor.take_warnings():
            self._listener.event("warning", "", warning)
        with monitor.ledger() as ledger:
            if ledger is None:
                return None, {}
            answers = [(entry, ledger.never_fits(demand)) for entry, demand in demands]
            hopeless = [(entry, why) for entry, why in answers if why]
            view = ledger.free(), ledger.holdings()
        for entry, why in hopeless:
            if entry.size.varies or entry.record.study:  # the study judges each trial by itself
                entry.size = replace(entry.size, demand=None)
            else:
                del self._queue.waiting[entry.record.uid]
                message = f"A trial could never fit. {why.message} {NEVER_FITS_HINT}"
                self._tracker.settle(entry.record, "skipped", message)
        return view
