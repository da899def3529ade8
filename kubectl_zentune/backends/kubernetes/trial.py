"""One attempt at a trial, in a thread of its own: wait for room, submit, supervise, and remove when told."""

import threading
from contextlib import suppress
from functools import partial

from kubectl_zentune.backends.base import log_path
from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor, WaitingTrial
from kubectl_zentune.backends.kubernetes.context import Attempt
from kubectl_zentune.backends.kubernetes.diagnosis.obstacles import refused_creation
from kubectl_zentune.backends.kubernetes.log_index import index_path
from kubectl_zentune.backends.kubernetes.namespace_cache import pod_label
from kubectl_zentune.backends.kubernetes.removal import may_stay, remove_job
from kubectl_zentune.backends.kubernetes.supervision import Supervision
from kubectl_zentune.capacity.ledger import Reservation
from kubectl_zentune.kube.errors import CancelledError, is_denial
from kubectl_zentune.kube.objects import selected_labels, uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Broken, Ended, Failure, Gone, Waiting
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest, Resource

_QUOTA_RETRY_SECONDS = 5.0
_ROOM_TICK = 0.2  # how soon a waiting trial takes the room that has come free


class _RefusedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class ClusterTrial(threading.Thread):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(name=f"trial-{attempt.run.job}", daemon=True)
        self._attempt, self._study, self._run = attempt, attempt.study, attempt.run
        self._job: Manifest | None = None
        self._supervision: Supervision | None = None
        self._doom(attempt.adopt)

    def still_runs(self) -> bool:
        return self._supervision is not None and self._supervision.still_runs()

    def stop(self) -> None:
        self._attempt.stopping.set()
        self._attempt.view.changed.set()

    def run(self) -> None:
        attempt, name, ended = self._attempt, self._run.job, None
        try:
            ended = self._submit_and_follow()
            attempt.emit(ended)
        except CancelledError:
            pass
        except Exception as error:
            attempt.emit(Broken(name, error))
        attempt.stopping.wait()
        try:
            if self._job and ended and may_stay(attempt, self._job, ended):
                self._doom(False)
            elif name in self._study.doomed:
                remove_job(attempt, self._job)
        except CancelledError:
            return  # the backend is closing, and names what is left
        except Exception as error:
            attempt.emit(Broken(name, error))
        finally:
            attempt.view.close()
            if self._study.monitor:
                self._study.monitor.release(name)
        self._remove_indexes()
        attempt.emit(Gone(name))

    def _doom(self, must_go: bool) -> None:
        """Note whether a job of its name may exist, and is not to be kept."""
        trial = self._run.workload
        if must_go:
            self._study.doomed[trial.name] = trial.pod_selector(), pod_label(trial)
        else:
            self._study.doomed.pop(trial.name, None)

    def _submit_and_follow(self) -> Ended:
        try:
            job = self._existing() if self._attempt.adopt else None
            self._doom(job is not None)
            monitor = self._study.monitor_for(self._run.workload)
            if monitor:
                self._take_room(monitor, has_job=job is not None)
            self._job = job or self._submit()
            self._create_owned(self._job)
        except _RefusedError as refused:
            return Ended(self._run.job, 0.0, refused.failure)
        self._attempt.tell(None)
        self._supervision = Supervision(self._attempt, self._job)
        return self._supervision.run(adopted=job is not None)

    def _existing(self) -> Manifest | None:
        job = self._attempt.insist(partial(self._study.find_job, self._run.job))
        if job and not self._study.is_ours(job):
            words = f"A job named {self._run.job} exists, and it is not this study's."
            raise _RefusedError(Failure("evicted", words))  # the next attempt has another name
        return job

    def _take_room(self, monitor: CapacityMonitor, *, has_job: bool) -> None:
        """Wait until all of its pods fit, so that none holds GPUs while the rest are pending."""
        attempt, study, trial = self._attempt, self._study, self._run.workload
        reservation = Reservation(study.study_id, study.namespace, selected_labels(trial.pod_selector()), [])
        if has_job:
            monitor.track(trial.name, reservation)
            return
        attempt.insist(partial(monitor.cover, study.namespace))
        turn = WaitingTrial(study.demand_of(trial), reservation)
        while monitor.ask(trial.name, turn) == "wait":
            if turn.why:
                attempt.tell(Waiting(trial.name, turn.why.message, turn.why.reason, held=True))
            if attempt.stopping.wait(_ROOM_TICK):
                raise CancelledError
        if turn.why and turn.answer == "never":
            raise _RefusedError(Failure(turn.why.reason, f"It could never fit. {turn.why.message}"))
        if attempt.told:
            attempt.tell(Waiting(trial.name, "There is room for it now."))

    def _create(self, resource: Resource, manifest: Manifest) -> Manifest:
        study = self._study
        return self._attempt.insist(lambda: study.cluster.create(resource, study.namespace, manifest))

    def _submit(self) -> Manifest:
        """Create the job, waiting out an outage and a quota that others fill."""
        attempt, trial = self._attempt, self._run.workload
        for replica in trial.replica_names() if attempt.adopt else ():
            log_path(self._run.folder, replica).unlink(missing_ok=True)
        self._remove_indexes()
        while not attempt.stopping.is_set():
            self._doom(True)
            try:
                return self._create(trial.resource, trial.manifest)
            except ClusterError as error:
                if is_denial(error) or error.status == 404 or "being terminated" in error.message:
                    raise
                job = self._existing() if error.status == 409 else None
                if job:  # an earlier attempt went through
                    return job
                obstacle = refused_creation(error.message, trial.pod_sets())
                if error.status != 409 and not obstacle.is_full_quota:
                    raise _RefusedError(Failure(obstacle.reason, error.message)) from error
                attempt.tell(Waiting(trial.name, error.message, obstacle.reason))
                attempt.stopping.wait(_QUOTA_RETRY_SECONDS)
        raise CancelledError

    def _create_owned(self, job: Manifest) -> None:
        """The cluster deletes these with the job, whatever becomes of this process."""
        trial = self._run.workload
        owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": trial.name, "uid": uid_of(job)}
        marks = {"labels": {STUDY_LABEL: self._study.study_id}, "ownerReferences": [owner]}
        for resource, manifest in trial.owned_objects():
            try:
                self._create(resource, manifest | {"metadata": manifest["metadata"] | marks})
            except ClusterError as error:
                if is_denial(error):
                    raise
                if error.status != 409:  # else an earlier attempt went through
                    raise _RefusedError(Failure("rejected", error.message)) from error

    def _remove_indexes(self) -> None:
        for replica in self._run.workload.replica_names():
            with suppress(OSError):
                index_path(log_path(self._run.folder, replica)).unlink()
