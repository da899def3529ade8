"""Watches one job from its creation until its trial has ended."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.backends.kubernetes.context import BackendContext
from kubectl_zentune.backends.kubernetes.diagnosis.kueue import KueueAdmission
from kubectl_zentune.backends.kubernetes.diagnosis.scratch import with_scratch_advice
from kubectl_zentune.backends.kubernetes.diagnosis.startup import Startup
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot, Subscription
from kubectl_zentune.backends.kubernetes.run_time import CLOCK_ERROR
from kubectl_zentune.backends.kubernetes.training import Training
from kubectl_zentune.kube.errors import CancelledError
from kubectl_zentune.kube.pod_status import uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Emit, Ended, Failure, Waiting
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
    """`run` returns the trial's end, or raises CancelledError once `cancel` is set."""

    def __init__(
        self,
        context: BackendContext,
        run: TrialRun,
        job: Manifest,
        subscription: Subscription,
        emit: Emit,
        tell: Callable[[Waiting | None], None],
        cancel: threading.Event,
    ) -> None:
        self._context, self._run, self._job, self._subscription = context, run, job, subscription
        self._tell, self._cancel = tell, cancel
        self.training = Training(context.cluster, run, emit, subscription.changed.set)
        self._startup = Startup(context.cluster, context.namespace, run)
        self._admission = KueueAdmission(context.cluster, context.namespace)
        self._began = self._seen_at = self._asked_at = time.monotonic()
        self._job_seen = False
        self._job_over_since: float | None = None
        self._hidden_failure: JobState | None = None  # one that no exit code shows
        self._doubted = False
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
        return Ended(
            self._run.job,
            self.training.seconds(),
            with_scratch_advice(failure, self._run.workload) if failure else None,
            clock_error=CLOCK_ERROR,
        )

    def still_runs(self) -> bool:
        """For any thread. A cut or hung watch shows an ended trial as running, so the server is asked."""
        self._doubted = time.monotonic() - self._ran_at > _LATE_NEWS
        self._subscription.changed.set()
        return not self._doubted

    def _await_end(self) -> Failure | None:
        """Returns the cluster's fault, or None when the containers' own exits tell the result."""
        training = self.training
        while True:
            asked = self._doubted and self._refresh()
            snapshot, waiting = self._look()
            if snapshot.current:
                if training.finishers():
                    if self._is_result_known(snapshot):
                        return None
                    self._subscription.pause(_TICK)
                    continue
                failure = training.disruption()
                if failure:
                    return self._with_cause(failure, snapshot)
                if training.crashed():
                    return None
                failure = None if snapshot.outage else self._judge(snapshot, waiting)
                if failure:
                    return failure
                if asked:
                    self._ran_at, self._doubted = time.monotonic(), False
            if snapshot.outage:
                self._tell(Waiting(self._run.job, snapshot.outage.message, held=True))
            self._subscription.pause(_TICK)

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
                self._context.view.watch_warnings()
            if is_suspended:
                found = self._admission.look(self._job, snapshot.warnings)
            else:  # once training runs, a missing pod is an elastic job's spare, and only a broken one counts
                found = self._startup.look(
                    replace(snapshot, warnings=[]) if training.started else snapshot, waiting
                )
            if isinstance(found, Failure):
                return found
            if not training.started and (slow or is_suspended or found.reason != "timeout"):
                self._tell(found)
        if training.started:
            self._tell(None)
        if state.phase in ("succeeded", "failed"):
            return self._ended_with_no_exit(state, now)
        dry = [r.follower.dry_since for r in training.replicas.values() if not r.exit]
        if any(since and now - since > _LATE_NEWS for since in dry):
            self._ask_for_pods()
        return None

    def _job_state(self, snapshot: Snapshot) -> JobState | None:
        """None if the job is deleted."""
        job: Manifest | None = snapshot.job or self._job
        if snapshot.job:
            self._job, self._job_seen = snapshot.job, True
        elif self._job_seen or time.monotonic() - self._asked_at > _LATE_NEWS:
            self._job_seen, self._asked_at = False, time.monotonic()
            with suppress(ClusterError):
                job = self._context.find_job(self._run.job)
                self._context.view.refresh_pods(self._subscription)
        if job is None or uid_of(job) != uid_of(self._job) or "deletionTimestamp" in job["metadata"]:
            return None
        self._job = job
        return self._run.workload.with_manifest(job).state()

    def _ended_with_no_exit(self, state: JobState, now: float) -> Failure | None:
        """The job's status is final, but no container's exit explains it."""
        self._job_over_since = self._job_over_since or now
        if now - self._job_over_since < _LATE_NEWS:
            return None
        if self._asked_at < self._job_over_since:
            self._ask_for_pods()
            return None
        if "deadline" in state.message.lower():
            return Failure("timeout", state.message)
        if state.phase == "succeeded":
            return Failure(
                "evicted", "The job succeeded, but this cluster has no pod of it to read a log from."
            )
        never_ran = not self.training.has_run and self.training.unseen_seconds < math.inf
        had_pods = bool(self._context.view.snapshot(self._subscription, self._job).pods)
        return Failure(
            "rejected" if never_ran and not had_pods else "evicted", state.message or "The job failed."
        )

    def _with_cause(self, failure: Failure, snapshot: Snapshot) -> Failure:
        if snapshot.job and self._run.workload.with_manifest(snapshot.job).state().phase == "suspended":
            return Failure("evicted", f"The job {self._run.job} was suspended.")
        return failure

    def _ask_for_pods(self) -> None:
        if time.monotonic() - self._asked_at > _LATE_NEWS:
            self._refresh()

    def _refresh(self) -> bool:
        try:
            self._context.view.refresh_pods(self._subscription)
        except ClusterError:
            return False
        self._asked_at = time.monotonic()
        return True

    def _await_peers(self) -> None:
        """A peer may be about to print the metric, or to show the crash that came first."""
        deadline = time.monotonic() + (
            _PEER_SECONDS_AFTER_CRASH if self.training.crashed() else _PEER_SECONDS
        )
        while not self.training.all_exited:
            left = deadline - time.monotonic()
            if left <= 0:
                return
            self._subscription.pause(left)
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
                self._tell(Waiting(self._run.job, snapshot.outage.message, held=True))
            if not any(replica.exit or time.monotonic() < deadline for replica in unread):
                return self.training.raise_log_errors()
            self._subscription.pause(_TICK if snapshot.outage else _LOG_TICK)

    def _look(self) -> tuple[Snapshot, list[Manifest]]:
        if self._cancel.is_set():
            raise CancelledError
        error = self._subscription.error
        if error:
            raise error
        snapshot, now = self._context.view.snapshot(self._subscription, self._job), time.monotonic()
        if snapshot.outage:
            self.training.unseen_seconds += now - self._seen_at
        self._seen_at = now
        return snapshot, self.training.observe(snapshot, self._cancel) if snapshot.current else []
