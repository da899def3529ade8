"""Watches one job from its creation until its trial has ended."""

import math
import time
from dataclasses import replace

from kubectl_zentune.backends.kubernetes.context import Attempt
from kubectl_zentune.backends.kubernetes.diagnosis.exits import with_scratch_advice
from kubectl_zentune.backends.kubernetes.diagnosis.kueue import KueueAdmission
from kubectl_zentune.backends.kubernetes.diagnosis.startup import Startup
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.backends.kubernetes.replica import CLOCK_ERROR
from kubectl_zentune.backends.kubernetes.training import Training
from kubectl_zentune.kube.errors import CancelledError
from kubectl_zentune.kube.objects import uid_of
from kubectl_zentune.model.events import Ended, Failure, Waiting
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.base import JobState

_TICK = 0.5
_LOG_TICK = 0.02
_SLOW_START = 2.5  # after this, warnings are read and the wait is reported
_LATE_NEWS = 3.0  # a watch is this far behind only when something is wrong with it
_PEER_SECONDS = 5.0  # for the other replicas to exit
_PEER_SECONDS_AFTER_CRASH = 2.0
_LAST_LINES_SECONDS = 2.0  # for the log of a replica that still runs


class Supervision:
    """`run` returns the trial's end, or raises CancelledError once the trial is stopped."""

    def __init__(self, attempt: Attempt, job: Manifest) -> None:
        self._attempt, self._run, self._view, self._job = attempt, attempt.run, attempt.view, job
        self.training = Training(attempt)
        self._startup = Startup(attempt.study.cluster, attempt.study.namespace, attempt.run)
        self._admission = KueueAdmission(attempt.study.cluster, attempt.study.namespace)
        self._began = self._seen_at = time.monotonic()
        self._job_over_since: float | None = None
        self._hidden_failure: JobState | None = None  # one that no exit code shows
        self._doubted_at: float | None = None  # when `still_runs` found no answer
        self._ran_at = -math.inf  # when the server itself last showed that the trial runs

    def run(self, *, adopted: bool) -> Ended:
        self.training.unseen_seconds = math.inf if adopted else 0.0
        try:
            failure = self._await_end()
            if failure is None:
                self._await_peers()
            self._await_logs()
        finally:
            self.training.close()
        if failure is None and self._hidden_failure:
            failure = self.training.failure_behind_exits(self._hidden_failure.message)
        failure = failure or self.training.outcome()
        if failure and failure.reason == "evicted":
            failure = self._admission.timeout(self._job) or failure
        failure = failure and with_scratch_advice(failure, self._run.workload)
        return Ended(self._run.job, self.training.seconds(), failure, clock_error=CLOCK_ERROR)

    def still_runs(self) -> bool:
        """For any thread. A cut or hung watch shows an ended trial as running, so the server is asked."""
        if time.monotonic() - self._ran_at <= _LATE_NEWS:
            return True
        self._doubted_at = self._doubted_at or time.monotonic()
        self._view.changed.set()
        return False

    def _await_end(self) -> Failure | None:
        """Returns the cluster's fault, or None when the containers' own exits tell the result."""
        training = self.training
        while True:
            snapshot, waiting = self._look()
            if snapshot.current:
                if training.finishers():
                    if self._is_result_known(snapshot):
                        return None
                    self._view.pause(_TICK)
                    continue
                failure = training.disruption()
                if failure:
                    return self._with_cause(failure, snapshot)
                if training.crashed():
                    return None
                failure = None if snapshot.outage else self._judge(snapshot, waiting)
                if failure:
                    return failure
                if self._doubted_at and self._is_listed(snapshot, self._doubted_at):
                    self._ran_at, self._doubted_at = time.monotonic(), None
            if snapshot.outage:
                self._attempt.tell(Waiting(self._run.job, snapshot.outage.message, held=True))
            self._view.pause(_TICK)

    def _is_result_known(self, snapshot: Snapshot) -> bool:
        """Once the containers that decide have exited with 0."""
        state = None if self._run.workload.exits_tell_result else self._job_state(snapshot)
        if state and state.phase == "failed":
            self._hidden_failure = state
        return state is None or state.phase != "active"

    def _judge(self, snapshot: Snapshot, waiting: list[Manifest]) -> Failure | None:
        training, name, now = self.training, self._run.job, time.monotonic()
        state = self._job_state(snapshot)
        if state is None:
            return Failure("evicted", f"The job {name} was deleted.")
        is_suspended = state.phase == "suspended"
        if is_suspended and training.has_run:
            return Failure("evicted", f"The job {name} was suspended. {state.message}".strip())
        if not training.all_began:
            slow = now - self._began > _SLOW_START
            if slow:
                self._view.watch_warnings()
            if is_suspended:
                found = self._admission.look(self._job, snapshot.warnings)
            else:  # once training runs, a missing pod is an elastic job's spare, and only a broken one counts
                counted = replace(snapshot, warnings=[]) if training.started else snapshot
                found = self._startup.look(counted, waiting)
            if isinstance(found, Failure):
                return found
            if not training.started and (slow or is_suspended or found.reason != "timeout"):
                self._attempt.tell(found)
        if training.started:
            self._attempt.tell(None)
        if state.phase in ("succeeded", "failed"):
            return self._ended_with_no_exit(state, snapshot)
        for replica in training.replicas.values():
            if replica.follower.dry_since and not replica.exit:  # its log has ended, so its exit is overdue
                self._view.doubt(max(replica.follower.dry_since, snapshot.listed_at) + _LATE_NEWS)
        return None

    def _is_listed(self, snapshot: Snapshot, since: float) -> bool:
        """Whether the server has listed these objects since then. If not, it is asked to."""
        self._view.doubt(since)
        return snapshot.listed_at >= since

    def _job_state(self, snapshot: Snapshot) -> JobState | None:
        """None if the job is deleted."""
        if snapshot.job:
            self._job = snapshot.job
        elif uid_of(self._job) in snapshot.gone or self._is_listed(snapshot, self._began + _LATE_NEWS):
            return None
        is_deleted = "deletionTimestamp" in self._job["metadata"]
        return None if is_deleted else self._run.workload.with_manifest(self._job).state()

    def _ended_with_no_exit(self, state: JobState, snapshot: Snapshot) -> Failure | None:
        """The job's status is final, but no container's exit explains it."""
        self._job_over_since = self._job_over_since or time.monotonic()
        if not self._is_listed(snapshot, self._job_over_since + _LATE_NEWS):
            return None
        if "deadline" in state.message.lower():
            return Failure("timeout", state.message)
        if state.phase == "succeeded":
            return Failure(
                "evicted", "The job succeeded, but this cluster has no pod of it to read a log from."
            )
        never_ran = not (self.training.has_run or snapshot.pods) and self.training.unseen_seconds < math.inf
        return Failure("rejected" if never_ran else "evicted", state.message or "The job failed.")

    def _with_cause(self, failure: Failure, snapshot: Snapshot) -> Failure:
        if snapshot.job and self._run.workload.with_manifest(snapshot.job).state().phase == "suspended":
            return Failure("evicted", f"The job {self._run.job} was suspended.")
        return failure

    def _await_peers(self) -> None:
        """A peer may be about to print the metric, or to show the crash that came first."""
        seconds = _PEER_SECONDS_AFTER_CRASH if self.training.crashed() else _PEER_SECONDS
        deadline = time.monotonic() + seconds
        while not self.training.all_exited:
            left = deadline - time.monotonic()
            if left <= 0:
                return
            self._view.pause(left)
            self._look()

    def _await_logs(self) -> None:
        deadline = time.monotonic() + _LAST_LINES_SECONDS
        while True:
            snapshot, _ = self._look()
            unread = [replica for replica in self.training.replicas.values() if not replica.follower.done]
            for replica in unread:
                replica.finish()
            if snapshot.outage:
                deadline = time.monotonic() + _LAST_LINES_SECONDS
                self._attempt.tell(Waiting(self._run.job, snapshot.outage.message, held=True))
            if not any(replica.exit or time.monotonic() < deadline for replica in unread):
                return self.training.raise_log_errors()
            self._view.pause(_TICK if snapshot.outage else _LOG_TICK)

    def _look(self) -> tuple[Snapshot, list[Manifest]]:
        if self._attempt.stopping.is_set():
            raise CancelledError
        error = self._view.error
        if error:
            raise error
        snapshot, now = self._view.snapshot(self._job), time.monotonic()
        if snapshot.outage:
            self.training.unseen_seconds += now - self._seen_at
        self._seen_at = now
        return snapshot, self.training.observe(snapshot) if snapshot.current else []
