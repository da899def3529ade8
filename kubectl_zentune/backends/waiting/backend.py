"""A Backend that holds each trial back until all of its pods fit, then hands it to another."""

from __future__ import annotations

import threading
from collections.abc import Collection

from kubectl_zentune.backends.base import Backend, TrialRun
from kubectl_zentune.backends.waiting.capacity_monitor import CapacityMonitor, WaitingTrial
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.ledger import Reservation
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import CancelledError, before_any_trial, retry_until_answered
from kubectl_zentune.kube.pod_status import selected_labels
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Broken, Emit, Ended, Event, Failure, Gone, Waiting
from kubectl_zentune.workloads.base import Workload

NEVER_FITS_HINT = "Ask for less, or turn wait_resources off if the cluster grows on demand."
_FIRST_LOOK_SECONDS = 30.0  # after that, the first trial finds out whether it can ever fit


def _demand_of(job: Workload, namespace: str) -> Demand:
    return Demand.of(job.pod_sets(), namespace, selected_labels(job.pod_selector()))


class CapacityWaitingBackend(Backend):
    """With no `monitor`, it keeps its own. With `sizes_vary`, one trial may fit where another cannot."""

    def __init__(
        self,
        inner: Backend,
        cluster: Cluster,
        namespace: str,
        study_id: str,
        monitor: CapacityMonitor | None = None,
        *,
        sizes_vary: bool = False,
    ) -> None:
        self._inner, self._cluster, self._namespace, self._study_id = inner, cluster, namespace, study_id
        self._owns_monitor = monitor is None
        self._monitor = monitor or CapacityMonitor(cluster)
        self._sizes_vary = sizes_vary
        self._lock = threading.RLock()  # never held while calling the monitor, whose thread calls back
        self._held: dict[str, Emit] = {}
        self._may_exist: dict[str, TrialRun] = {}  # adopted, and not yet looked for in the cluster
        self._jobs: set[str] = set()
        self._closed = threading.Event()

    def check(self, trial: Workload) -> list[str]:
        try:
            return self._check(trial)
        except BaseException:
            if self._owns_monitor:  # no study follows, and so no `close`
                self._monitor.close()
            raise

    def _check(self, trial: Workload) -> list[str]:
        warnings = self._inner.check(trial)
        if trial.queue():
            return warnings
        with before_any_trial():
            self._monitor.cover(self._namespace)
        with self._monitor.ledger(_FIRST_LOOK_SECONDS) as ledger:
            failure = ledger.never_fits(_demand_of(trial, self._namespace)) if ledger else None
        if failure and not self._sizes_vary:
            raise InputError(f"A trial could never fit. {failure.message}", NEVER_FITS_HINT)
        return warnings + self._monitor.take_warnings()

    def start(self, run: TrialRun, emit: Emit) -> None:
        self._hold(run, emit, adopt=False)

    def adopt(self, run: TrialRun, emit: Emit) -> None:
        self._hold(run, emit, adopt=True)

    def _hold(self, run: TrialRun, emit: Emit, *, adopt: bool) -> None:
        with self._lock:
            self._held[run.job] = emit
            self._jobs.add(run.job)
            if adopt:
                self._may_exist[run.job] = run
        if run.workload.queue():  # Kueue decides when it runs, and may do so on nodes that do not exist yet
            self._hand_over(run, adopt)
        else:
            threading.Thread(
                target=self._line_up, args=(run, emit, adopt), name="enqueue", daemon=True
            ).start()

    def _line_up(self, run: TrialRun, emit: Emit, adopt: bool) -> None:
        job, told = run.job, list[Failure]()

        def wait(why: Failure) -> None:
            if [why] != told[-1:]:
                told[:] = [why]
                emit(Waiting(job, why.message, why.reason, held=True))

        def go() -> None:
            if told:
                emit(Waiting(job, "There is room for it now."))
            self._hand_over(run, adopt)

        def refuse(why: Failure) -> None:
            emit(Ended(job, 0.0, Failure(why.reason, f"It could never fit. {why.message}")))

        def look() -> bool:
            self._monitor.cover(self._namespace)
            return adopt and bool(self._cluster.find(run.workload.resource, self._namespace, job))

        try:
            labels = selected_labels(run.workload.pod_selector())
            reservation = Reservation(self._study_id, self._namespace, labels, [])
            if retry_until_answered(
                look, self._closed, lambda error: wait(Failure("timeout", error.message))
            ):
                self._monitor.track(job, reservation)
                go()
            else:
                self._may_exist.pop(job, None)
                demand = _demand_of(run.workload, self._namespace)
                self._monitor.enqueue(job, WaitingTrial(demand, reservation, go, wait, refuse))
        except CancelledError:
            pass
        except Exception as error:
            emit(Broken(job, error))
        if job not in self._jobs:  # it was stopped meanwhile
            self._forget(job)

    def _hand_over(self, run: TrialRun, adopt: bool) -> None:
        def forward(event: Event) -> None:
            if isinstance(event, Gone):
                self._forget(run.job)
            assert emit
            emit(event)

        with self._lock:
            self._may_exist.pop(run.job, None)
            emit = self._held.pop(run.job, None)
            if emit:
                try:
                    (self._inner.adopt if adopt else self._inner.start)(run, forward)
                except Exception as error:  # this may be the monitor's thread, which serves other studies too
                    self._held[run.job] = emit
                    emit(Broken(run.job, error))

    def _forget(self, job: str) -> None:
        self._jobs.discard(job)
        self._monitor.release(job)

    def still_runs(self, job: str) -> bool:
        return self._inner.still_runs(job)

    def stop(self, job: str) -> None:
        run = self._may_exist.get(job)
        if run:  # it may be running, and only the other backend can remove it
            self._hand_over(run, adopt=True)
        with self._lock:
            emit = self._held.pop(job, None)
        if emit is None:
            return self._inner.stop(job)
        self._forget(job)
        return emit(Gone(job))

    def clean(self, keep: Collection[str] = ()) -> list[str]:
        return self._inner.clean(keep)

    def close(self) -> None:
        self._closed.set()
        for job in list(self._may_exist):
            self.stop(job)
        with self._lock:
            self._held.clear()
        try:
            self._inner.close()
        finally:
            for job in list(self._jobs):
                self._forget(job)
            if self._owns_monitor:
                self._monitor.close()
