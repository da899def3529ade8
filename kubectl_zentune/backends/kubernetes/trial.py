"""One attempt at a trial, in a thread of its own: wait for room, submit, supervise, and remove when told."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor, WaitingTrial
from kubectl_zentune.backends.kubernetes.context import BackendContext, owned_by
from kubectl_zentune.backends.kubernetes.diagnosis.obstacles import AT_ONCE, refused_creation
from kubectl_zentune.backends.kubernetes.log_index import index_path
from kubectl_zentune.backends.kubernetes.removal import may_stay, remove_job
from kubectl_zentune.backends.kubernetes.supervision import Supervision
from kubectl_zentune.capacity.ledger import Reservation
from kubectl_zentune.kube.errors import CancelledError, is_denial, retry_until_answered
from kubectl_zentune.kube.pod_status import selected_labels
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Broken, Emit, Ended, Failure, Gone, Waiting
from kubectl_zentune.model.jobs.pods import Manifest

_QUOTA_RETRY_SECONDS = 5.0


class _RefusedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class ClusterTrial:
    def __init__(self, context: BackendContext, run: TrialRun, emit: Emit, *, adopt: bool) -> None:
        self._context, self._run, self._emit, self._adopt = context, run, emit, adopt
        self._subscription = context.view.subscribe(context.study_id, run.workload, adopt=adopt)
        self._stopping = threading.Event()
        self._job: Manifest | None = None
        self._told: Waiting | None = None
        self._supervision: Supervision | None = None
        self.pod_labels = self._subscription.pod_labels
        self.listed_labels = context.study_labels if self._subscription.has_study_label else self.pod_labels
        self.must_go = adopt  # whether a job of its name may exist, and is not to be kept
        self.thread = threading.Thread(target=self._live, name=f"trial-{run.job}", daemon=True)

    def still_runs(self) -> bool:
        return self._supervision is not None and self._supervision.still_runs()

    def stop(self) -> None:
        self._stopping.set()
        self._subscription.changed.set()

    def _live(self) -> None:
        ended = None
        try:
            ended = self._attempt()
            self._emit(ended)
        except CancelledError:
            pass
        except Exception as error:
            self._emit(Broken(self._run.job, error))
        self._stopping.wait()
        try:
            context, job = self._context, self._job
            if job and ended and may_stay(context, self._subscription, job, ended):
                self.must_go = False
            if self.must_go:
                remove_job(context, self._subscription, job)
        except CancelledError:
            return  # the backend is closing, and names what is left
        except Exception as error:
            self._emit(Broken(self._run.job, error))
        finally:
            self._context.view.unsubscribe(self._subscription)
            if self._context.monitor:
                self._context.monitor.release(self._run.job)
        self._remove_indexes()
        self._emit(Gone(self._run.job))

    def _attempt(self) -> Ended:
        try:
            job = self._existing() if self._adopt else None
            adopted = self.must_go = job is not None
            monitor = self._context.monitor_for(self._run.workload)
            if monitor:
                self._take_room(monitor, has_job=adopted)
            self._job = job or self._submit()
            self._create_owned(self._job)
        except _RefusedError as refused:
            return Ended(self._run.job, 0.0, refused.failure)
        self._tell(None)
        self._supervision = Supervision(
            self._context, self._run, self._job, self._subscription, self._emit, self._tell, self._stopping
        )
        return self._supervision.run(adopted=adopted)

    def _existing(self) -> Manifest | None:
        job = retry_until_answered(
            lambda: self._context.find_job(self._run.job), self._stopping, self._tell_outage
        )
        if job and not self._context.is_ours(job):
            words = f"A job named {self._run.job} exists, and it is not this study's."
            raise _RefusedError(Failure("evicted", words))  # the next attempt has another name
        return job

    def _take_room(self, monitor: CapacityMonitor, *, has_job: bool) -> None:
        """Wait until all of its pods fit, so that none holds GPUs while the rest are pending."""
        context, name = self._context, self._run.job
        reservation = Reservation(context.study_id, context.namespace, selected_labels(self.pod_labels), [])
        if has_job:
            monitor.track(name, reservation)
            return
        retry_until_answered(partial(monitor.cover, context.namespace), self._stopping, self._tell_outage)
        turn = WaitingTrial(
            context.demand_of(self._run.workload), reservation, self._subscription.changed.set
        )
        monitor.enqueue(name, turn)
        while turn.answer == "wait":
            if self._stopping.is_set():
                raise CancelledError
            if turn.why:
                self._tell(Waiting(name, turn.why.message, turn.why.reason, held=True))
            self._subscription.pause()
        if turn.why and turn.answer == "never":
            raise _RefusedError(Failure(turn.why.reason, f"It could never fit. {turn.why.message}"))
        if self._told:
            self._tell(Waiting(name, "There is room for it now."))

    def _submit(self) -> Manifest:
        """Create the job, waiting out an outage and a quota that others fill."""
        context, workload = self._context, self._run.workload
        for replica in workload.replica_names() if self._adopt else ():
            log_path(self._run.folder, replica).unlink(missing_ok=True)
        self._remove_indexes()
        while not self._stopping.is_set():
            self.must_go = True
            try:
                return retry_until_answered(
                    lambda: context.cluster.create(
                        context.kind.resource, context.namespace, workload.manifest
                    ),
                    self._stopping,
                    self._tell_outage,
                )
            except ClusterError as error:
                if is_denial(error) or error.status == 404 or "being terminated" in error.message:
                    raise
                job = self._existing() if error.status == 409 else None
                if job:  # an earlier attempt went through
                    return job
                obstacle = refused_creation(error.message, workload.pod_sets())
                if error.status != 409 and (
                    obstacle.reason != "quota" or obstacle.tolerated_seconds == AT_ONCE
                ):
                    raise _RefusedError(Failure(obstacle.reason, error.message)) from error
                self._tell(Waiting(self._run.job, error.message, obstacle.reason))
                self._stopping.wait(_QUOTA_RETRY_SECONDS)
        raise CancelledError

    def _create_owned(self, job: Manifest) -> None:
        """The cluster deletes these with the job, whatever becomes of this process."""
        context = self._context
        for resource, manifest in owned_by(job, self._run.workload):
            create = partial(context.cluster.create, resource, context.namespace, manifest)
            try:
                retry_until_answered(create, self._stopping, self._tell_outage)
            except ClusterError as error:
                if is_denial(error):
                    raise
                if error.status != 409:  # else an earlier attempt went through
                    raise _RefusedError(Failure("rejected", error.message)) from error

    def _tell(self, waiting: Waiting | None) -> None:
        """Emit a wait only when it differs from the last. None ends a hold."""
        if waiting is None and self._told and self._told.held:
            waiting = Waiting(self._run.job, "The cluster is running it.")
        if waiting and waiting != self._told:
            self._told = waiting
            self._emit(waiting)

    def _tell_outage(self, error: ClusterError) -> None:
        # A webhook that is down answers 500 for as long as it likes, so the start timeout must run.
        broken_webhook = "webhook" in error.message
        self._tell(
            Waiting(
                self._run.job, error.message, "rejected" if broken_webhook else "timeout", not broken_webhook
            )
        )

    def _remove_indexes(self) -> None:
        for replica in self._run.workload.replica_names():
            with suppress(OSError):
                index_path(log_path(self._run.folder, replica)).unlink()
