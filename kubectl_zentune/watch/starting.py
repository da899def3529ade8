"""Picks the queued studies that start now, within the limits and the cluster's spare capacity."""

from __future__ import annotations

from dataclasses import replace

from kubectl_zentune.backends.kubernetes.capacity_monitor import NEVER_FITS_HINT
from kubectl_zentune.capacity.demand import Placement
from kubectl_zentune.capacity.free import Free
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.watch.context import WatchContext
from kubectl_zentune.watch.job_tracker import JobTracker
from kubectl_zentune.watch.queue.ordering import choose
from kubectl_zentune.watch.queue.study_queue import Entry


def pick(around: WatchContext, tracker: JobTracker) -> list[Entry]:
    """They leave the waiting list. Those that stay for lack of room are told why."""
    queue = tracker.queue
    free, held = _look(around, tracker)
    waiting = [
        queue.work(entry)
        for entry in queue.waiting.values()
        if not entry.deferred and (free or not entry.size.demand)
    ]
    running = [queue.work(entry, held.get(entry.study_id, ())) for entry in queue.running.values()]
    chosen = [queue.waiting.pop(work.key) for work in choose(waiting, running, queue.slots, free)]
    for entry in queue.waiting.values():
        demand = entry.size.demand
        if free and demand and not entry.note and not free.holds(demand):
            entry.note = free.why_not(demand).message
            around.listener.event("waits", entry.record.label, entry.note)
    return chosen


def _look(around: WatchContext, tracker: JobTracker) -> tuple[Free | None, dict[str, list[Placement]]]:
    """What is free and what running studies hold. Refuses the studies that could never fit."""
    waiting = tracker.queue.waiting
    demands = [
        (each, each.size.demand) for each in waiting.values() if each.size.demand and not each.deferred
    ]
    if not demands:
        return None, {}
    monitor = around.monitor
    try:
        for namespace in {demand.namespace for _, demand in demands}:
            monitor.cover(namespace)
    except ClusterError:
        return None, {}  # the next re-check tries again
    for warning in monitor.take_warnings():
        around.listener.event("warning", "", warning)
    with monitor.ledger() as ledger:
        if ledger is None:
            return None, {}
        answers = [(entry, ledger.never_fits(demand)) for entry, demand in demands]
        view = ledger.free(), ledger.holdings()
    for entry, why in answers:
        if why and (entry.size.varies or entry.record.study):  # the study judges each trial by itself
            entry.size = replace(entry.size, demand=None)
        elif why:
            del waiting[entry.record.uid]
            tracker.settle(
                entry.record, "skipped", f"A trial could never fit. {why.message} {NEVER_FITS_HINT}"
            )
    return view
