"""The watcher: one thread that owns all state, and hears of jobs, studies and capacity from an inbox."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from kubectl_zentune.kube import watching
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.informer import Handlers, Informer
from kubectl_zentune.kube.pod_status import uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.watch.job_events import Announcer
from kubectl_zentune.watch.job_tracker import JobTracker, WatchScope
from kubectl_zentune.watch.judge import Judge
from kubectl_zentune.watch.queue.ordering import Slots
from kubectl_zentune.watch.queue.study_queue import StudyQueue
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.starting import Admission
from kubectl_zentune.watch.state import WatchState, own_state
from kubectl_zentune.watch.status import Listener, Summary
from kubectl_zentune.watch.supervisor import MakeRun, Supervisor

Action = Callable[[], None]

_NOTICES_IN_FLIGHT = 50  # so that a long list is never held in memory
_BATCH_SECONDS = 0.2  # of news, before the next pass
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
        self._cluster, self._rule_set, self._home, self._scope = cluster, rule_set, home, scope
        self._listener, self._launched = listener, launched
        self._inbox: SimpleQueue[Action] = SimpleQueue()
        self._in_flight = threading.Semaphore(_NOTICES_IN_FLIGHT)
        self._ending = False
        self._informers: list[Informer[str]] = []
        self._make_run: MakeRun | None = None
        self._loader: threading.Thread | None = None
        self._fault: BaseException | None = None

    def drain(self) -> None:
        """Start no more studies, and let the running ones finish."""
        self._ending = True
        self._wake()

    def pause(self) -> None:
        """Let running trials finish, and start no more."""
        self._ending = True
        self._inbox.put(partial(self._stop_studies, now=False))

    def interrupt(self) -> None:
        """Delete running trials."""
        self._ending = True
        self._inbox.put(partial(self._stop_studies, now=True))

    def run(self) -> Summary:
        with ExitStack() as stack:
            state = stack.enter_context(own_state(self._home))
            resources, warnings = eligibility.served_kinds(
                self._cluster, self._rule_set, self._scope.namespace
            )
            for warning in warnings:
                self._listener.event("warning", "", warning)
            self._assemble(state, stack)
            self._tracker.unlisted = {resource.kind for resource in resources}
            for resource in resources:
                informer = Informer(
                    self._cluster, resource, self._scope.namespace, self._handlers(resource.kind)
                )
                self._informers.append(informer)
                informer.start()
                stack.callback(informer.stop)
            try:
                self._serve(state)
            except BaseException:
                self._abandon()
                raise
        summary = self._tracker.summary
        summary.counts["left"], summary.fault = len(self._queue.waiting), self._fault
        return summary

    def _assemble(self, state: WatchState, stack: ExitStack) -> None:
        cluster, listener, limits, post = (
            self._cluster,
            self._listener,
            self._rule_set.limits,
            self._inbox.put,
        )
        slots = Slots(limits.max_concurrent_tuning, limits.max_concurrent_tuning_per_namespace)
        self._queue = StudyQueue(slots, state.corrections())
        announcer = Announcer(
            cluster,
            told=lambda record: post(partial(self._tracker.told, record)),
            warn=lambda text: post(partial(listener.event, "warning", "", text)),
        )
        stack.callback(self._take_last_news)
        stack.callback(announcer.close)
        skew = cluster.now() - time.time()  # known only to half a second, and so a small one is none
        launched = self._launched + (skew if abs(skew) > 1 else 0.0)
        self._judge = stack.enter_context(closing(Judge(cluster, post)))
        self._tracker = JobTracker(
            cluster,
            self._rule_set,
            self._scope,
            state,
            self._queue,
            self._judge,
            announcer,
            listener,
            launched,
        )
        self._supervisor = Supervisor(state, self._queue, self._tracker, listener, post)
        everywhere = self._scope.namespace is None
        admission = Admission(
            cluster, self._queue, self._tracker, listener, self._wake, everywhere=everywhere
        )
        self._admission = stack.enter_context(closing(admission))

    def _serve(self, state: WatchState) -> None:
        queue, interval = self._queue, self._rule_set.limits.polling_interval
        recheck_at, pass_at, redraw_at, is_stale = time.monotonic() + interval, 0.0, 0.0, True
        while queue.running or not (self._ending or self._is_done()):
            wakes = [recheck_at]
            if is_stale:
                wakes.append(pass_at)
            if queue.running or queue.waiting:
                wakes.append(redraw_at)
            is_stale |= self._take_news(min(wakes) - time.monotonic())
            now, began = time.monotonic(), time.thread_time()
            if now >= recheck_at:
                recheck_at, is_stale = now + interval, True
                for entry in queue.waiting.values():
                    entry.deferred = False
            if is_stale and now >= pass_at:
                is_stale = False
                self._start_studies()
                pass_at = time.monotonic() + _REST * (time.thread_time() - began)
            if now >= redraw_at or not (queue.running or queue.waiting):
                redraw_at = now + _REDRAW_SECONDS
                self._listener.overview(queue.overview(self._tracker.summary.counts.total()))
            state.commit()

    def _is_done(self) -> bool:
        return self._scope.once and not (self._tracker.unlisted or self._queue.waiting or self._judge.is_busy)

    def _take_news(self, timeout: float) -> bool:
        """Whether there was any."""
        try:
            self._inbox.get(timeout=max(timeout, 0.0))()
        except Empty:
            return False
        until = time.monotonic() + _BATCH_SECONDS
        while not self._inbox.empty() and time.monotonic() < until:
            self._inbox.get()()
        return True

    def _take_last_news(self) -> None:
        self._ending = True
        with suppress(Exception):  # the fault that ended the run is the one to show
            while not self._inbox.empty():
                self._inbox.get()()
        self._in_flight.release(_NOTICES_IN_FLIGHT)

    def _start_studies(self) -> None:
        has_outage = any(informer.outage for informer in self._informers)
        if self._ending or has_outage or self._tracker.unlisted or not self._queue.waiting:
            return
        if self._make_run:
            for entry in self._admission.pick():
                self._supervisor.start(entry, self._make_run)
        elif self._loader is None:
            self._loader = threading.Thread(target=self._load, name="loader", daemon=True)
            self._loader.start()

    def _load(self) -> None:
        """The study loop's libraries take a second to import, and jobs are heard meanwhile."""
        try:
            from kubectl_zentune.watch.study_thread import StudyRun, WatchContext

            around = WatchContext(self._cluster, self._rule_set, self._home, self._admission.monitor)
            self._make_run = lambda record, report: StudyRun(record, around, report)
        except Exception as error:
            self._fault, self._ending = error, True
        self._wake()

    def _wake(self) -> None:
        self._inbox.put(lambda: None)

    def _handlers(self, kind: str) -> Handlers[str]:
        return Handlers(
            key_of=uid_of,
            known=partial(self._tracker.known, kind),
            on_change=self._tracker.changed,
            on_relist=partial(self._tracker.changed, is_relisted=True),
            on_delete=lambda uid, _last_state: self._tracker.gone(uid),
            on_status=partial(self._on_status, kind),
            deliver=self._forward,
        )

    def _forward(self, action: Action) -> None:
        def take() -> None:
            self._in_flight.release()
            action()

        self._in_flight.acquire()
        self._inbox.put(take)

    def _on_status(self, kind: str, status: watching.Status) -> None:
        match status:
            case watching.Listed():
                is_last = self._tracker.unlisted == {kind}
                self._tracker.unlisted.discard(kind)
                if is_last:
                    where = (
                        f"the namespace {self._scope.namespace}"
                        if self._scope.namespace
                        else "all namespaces"
                    )
                    kinds = ", ".join(self._rule_set.kinds)
                    text = f"Watching {where} for {kinds}. State is kept in {self._home}."
                    self._listener.event("watching", "", text)
            case watching.Interrupted(error):
                self._listener.event("warning", "", f"{error.message} It is tried until it answers.")
            case watching.Restored():
                self._listener.event("watching", "", "The cluster answers again.")
            case watching.Refused(error):
                if isinstance(error, ClusterError):
                    error = ClusterError(error.message, eligibility.hint_for(error), error.status)
                self._fault = error
                self.pause()

    def _stop_studies(self, *, now: bool) -> None:
        runs = [entry.run for entry in self._queue.running.values() if entry.run]
        for run in runs:
            run.stop(now=now)
        if runs:
            what = (
                "Deleting the running trials."
                if now
                else "Running trials may finish. Signal again to delete them."
            )
            self._listener.event("stopping", "", what)

    def _abandon(self) -> None:
        """The state cannot be kept, so leave no trial behind that nobody follows."""
        runs = [entry.run for entry in self._queue.running.values() if entry.run]
        for run in runs:
            run.stop(now=True)
            run.folder_is_stored()
        for run in runs:
            run.thread.join()
