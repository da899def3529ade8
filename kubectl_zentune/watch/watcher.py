"""The watcher: one thread that owns all state, and hears of jobs, studies and capacity from an inbox."""

import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty

from kubectl_zentune.backends.kubernetes.capacity_monitor import NEVER_FITS_HINT
from kubectl_zentune.capacity.demand import Placement
from kubectl_zentune.capacity.free import Free
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.informer import Action, Informer, Status
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Resource
from kubectl_zentune.watch.context import WatchContext, WatchScope
from kubectl_zentune.watch.job_tracker import JobTracker
from kubectl_zentune.watch.queue.ordering import choose
from kubectl_zentune.watch.queue.study_queue import Entry
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.state import own_state
from kubectl_zentune.watch.status import Listener, Summary
from kubectl_zentune.watch.study_thread import StudyRun
from kubectl_zentune.watch.supervisor import Supervisor

_NOTICES_IN_FLIGHT = 50  # so that a long list is never held in memory
_BATCH_SECONDS = 0.05  # of news at least, for each pass and each write of the state
_REDRAW_SECONDS = 1.0
_REST = 4  # times as long as a pass took, so that a long queue costs a fifth of a core at most


class Scheduler:
    """Runs once. `drain`, `pause` and `interrupt` are safe in any thread and in signal handlers."""

    def __init__(
        self,
        cluster: Cluster,
        rule_set: RuleSet,
        home: Path,
        scope: WatchScope,
        listener: Listener,
        launched: float,
    ) -> None:
        """`launched` is by this machine's clock. On a first start, jobs from before it are not new."""
        self._around = WatchContext(cluster, rule_set, home, scope, listener)
        self._inbox, self._listener, self._launched = self._around.inbox, listener, launched
        self._in_flight = threading.Semaphore(_NOTICES_IN_FLIGHT)
        self._ending = False
        self._informers: dict[str, Informer] = {}  # by kind
        self._runs: dict[str, StudyRun] = {}  # by UID
        self._fault: BaseException | None = None

    def drain(self) -> None:
        """Start no more studies, and let the running ones finish."""
        self._ending = True
        self._around.wake()

    def pause(self) -> None:
        """Let running trials finish, and start no more."""
        self._ending = True
        self._around.post(self._stop_studies, now=False)

    def interrupt(self) -> None:
        """Delete running trials."""
        self._ending = True
        self._around.post(self._stop_studies, now=True)

    def run(self) -> Summary:
        around = self._around
        with ExitStack() as stack:
            state = stack.enter_context(own_state(around.home))
            resources, warnings = eligibility.served_kinds(
                around.cluster, around.rule_set, around.scope.namespace
            )
            for warning in warnings:
                self._listener.event("warning", "", warning)
            skew = around.cluster.now() - time.time()  # known only to half a second, so a small one is none
            launched = self._launched + (skew if abs(skew) > 1 else 0.0)
            self._tracker = JobTracker(around, state, {resource.kind for resource in resources}, launched)
            self._queue = self._tracker.queue
            stack.callback(self._take_last_news)
            stack.callback(self._tracker.announcer.close)
            stack.callback(self._tracker.judge.close)
            stack.callback(around.monitor.close)
            for resource in resources:
                self._informers[resource.kind] = self._informer(resource)
                stack.callback(self._informers[resource.kind].start().stop)
            try:
                self._serve()
            except BaseException:
                self._abandon()
                raise
        summary = self._tracker.summary
        summary.counts["left"], summary.fault = len(self._queue.waiting), self._fault
        return summary

    def _serve(self) -> None:
        queue, interval = self._queue, self._around.rule_set.limits.polling_interval
        recheck_at, rest = time.monotonic() + interval, 0.0
        while queue.running or not (self._ending or self._is_done()):
            has_news = self._take_news(rest, min(interval, _REDRAW_SECONDS))
            is_recheck, began = time.monotonic() >= recheck_at, time.thread_time()
            if is_recheck:
                recheck_at = time.monotonic() + interval
                for entry in queue.waiting.values():
                    entry.deferred = False
            if has_news or is_recheck:
                self._start_studies()
            self._listener.overview(queue.overview(self._tracker.summary.counts.total()))
            self._tracker.state.commit()
            rest = max(_REST * (time.thread_time() - began), _BATCH_SECONDS)

    def _is_done(self) -> bool:
        has_work = self._tracker.unlisted or self._queue.waiting or self._tracker.judge.is_busy
        return self._around.scope.once and not has_work

    def _take_news(self, rest: float, patience: float) -> bool:
        """All that comes in `rest` seconds, or else the first to come. Returns whether there was any."""
        until, has_news = time.monotonic() + rest, False
        while not has_news or time.monotonic() < until:
            try:
                action = self._inbox.get(timeout=max(until - time.monotonic(), 0 if has_news else patience))
            except Empty:
                break
            action()
            has_news = True
        return has_news

    def _take_last_news(self) -> None:
        self._ending = True
        with suppress(Exception):  # the fault that ended the run is the one to show
            while not self._inbox.empty():
                self._inbox.get()()
        self._in_flight.release(_NOTICES_IN_FLIGHT)

    def _start_studies(self) -> None:
        self._runs = {uid: self._runs[uid] for uid in self._queue.running}  # one that ended holds its study
        has_outage = any(informer.outage for informer in self._informers.values())
        if self._ending or has_outage or self._tracker.unlisted or not self._queue.waiting:
            return
        for entry in _pick(self._around, self._tracker):
            entry.note = ""
            run = StudyRun(self._around, Supervisor(entry, self._tracker, self._listener))
            self._queue.running[entry.record.uid], self._runs[entry.record.uid] = entry, run
            run.thread.start()

    def _informer(self, resource: Resource) -> Informer:
        kind, tracker = resource.kind, self._tracker
        return Informer(
            self._around.cluster,
            resource,
            self._around.scope.namespace,
            self._forward,
            on_change=lambda job: tracker.changed(job, is_listed=not self._informers[kind].synced),
            on_delete=lambda uid, _last_state: tracker.gone(uid),
            on_status=partial(self._on_status, kind),
            keys=tracker.known(kind),
        )

    def _forward(self, action: Action) -> None:
        def take() -> None:
            self._in_flight.release()
            action()

        self._in_flight.acquire()
        self._inbox.put(take)

    def _on_status(self, kind: str, status: Status) -> None:
        around, informer, unlisted = self._around, self._informers[kind], self._tracker.unlisted
        if status == "listed" and kind in unlisted:
            unlisted.remove(kind)
            if not unlisted:
                namespace, kinds = around.scope.namespace, ", ".join(around.rule_set.kinds)
                where = f"the namespace {namespace}" if namespace else "all namespaces"
                text = f"Watching {where} for {kinds}. State is kept in {around.home}."
                self._listener.event("watching", "", text)
        elif status == "interrupted" and informer.outage:
            self._listener.event("warning", "", f"{informer.outage.message} It is tried until it answers.")
        elif status == "restored":
            self._listener.event("watching", "", "The cluster answers again.")
        elif status == "refused":
            error = informer.error
            if isinstance(error, ClusterError):
                error = ClusterError(error.message, eligibility.hint_for(error), error.status)
            self._fault = error
            self.pause()

    def _stop_studies(self, *, now: bool) -> None:
        runs = [self._runs[uid] for uid in self._queue.running]
        for run in runs:
            run.stop(now=now)
        if runs and now:
            self._listener.event("stopping", "", "Deleting the running trials.")
        elif runs:
            self._listener.event("stopping", "", "Running trials may finish. Signal again to delete them.")

    def _abandon(self) -> None:
        """The state cannot be kept, so leave no trial behind that nobody follows."""
        for run in self._runs.values():
            run.stop(now=True)
            run.supervisor.folder_is_stored.set()
        for run in self._runs.values():
            run.thread.join()


def _pick(around: WatchContext, tracker: JobTracker) -> list[Entry]:
    """The studies that start now, which leave the queue. Those that stay for lack of room are told why."""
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
            message = f"A trial could never fit. {why.message} {NEVER_FITS_HINT}"
            tracker.settle(entry.record, "skipped", message)
    return view
