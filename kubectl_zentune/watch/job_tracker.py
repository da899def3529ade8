"""Which jobs are taken, skipped or done. It keeps the stored state, the queue and the owners in step."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import partial

from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.pod_status import created_at
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.watch.job_events import Announcer
from kubectl_zentune.watch.judge import Judge, Judgement
from kubectl_zentune.watch.queue.study_queue import UNKNOWN_SIZE, Entry, StudyQueue
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet, WatchRule
from kubectl_zentune.watch.state import JobRecord, Status, WatchState
from kubectl_zentune.watch.status import Listener, Summary

_ENDED = ("finished", "failed")


@dataclass(frozen=True)
class WatchScope:
    namespace: str | None  # None is all
    existing: bool = False  # jobs from before the first start count too
    once: bool = False


class JobTracker:
    def __init__(
        self,
        cluster: Cluster,
        rule_set: RuleSet,
        scope: WatchScope,
        state: WatchState,
        queue: StudyQueue,
        judge: Judge,
        announcer: Announcer,
        listener: Listener,
        launched: float,
    ) -> None:
        self._cluster, self._rule_set, self._scope, self._state = cluster, rule_set, scope, state
        self._queue, self._judge, self._announcer, self._listener = queue, judge, announcer, listener
        self.summary = Summary()
        self.unlisted = set(rule_set.kinds)  # kinds whose first list is not in yet
        self._meanwhile: dict[str, Manifest | None] = {}  # by UID; None for a job that was deleted
        self._is_first_start = state.first_start is None
        self._since = state.first_start or float(int(launched))  # a job's stamp has whole seconds
        if self._is_first_start:
            state.note_first_start(self._since)
        for record in state.records(cluster.server, scope.namespace):
            if record.status == "running":  # it goes on even if its job is gone
                queue.waiting[record.uid] = Entry(record, UNKNOWN_SIZE)

    def known(self, kind: str) -> list[str]:
        """The UIDs of the stored jobs, which may have been deleted while nobody watched."""
        records = self._state.records(self._cluster.server, self._scope.namespace)
        return [record.uid for record in records if record.kind == kind]

    def gone(self, uid: str, why: str = "The job was deleted before its turn.") -> None:
        self._judge.forget(uid)
        if uid in self._queue.running:
            self._meanwhile[uid] = None
            return
        record = self._state.get(uid)
        if record and record.status != "running":
            self._queue.waiting.pop(uid, None)
            self.drop(record, why)

    def catch_up(self, uid: str) -> None:
        """Act on what happened to a job while a study's thread had it."""
        if uid in self._meanwhile:
            job = self._meanwhile.pop(uid)
            if job:
                self.changed(job)
            else:
                self.gone(uid)

    def drop(self, record: JobRecord, why: str) -> None:
        self._state.forget(record.uid)
        if record.status in ("queued", "running"):
            self._listener.event("dropped", record.label, why)

    def changed(self, job: Manifest, *, is_relisted: bool = False) -> None:
        metadata, uid = job["metadata"], job["metadata"]["uid"]
        record = self._state.get(uid)
        if uid in self._queue.running:
            self._meanwhile[uid] = job
            return
        if record and record.status == "running":
            if record.server != self._cluster.server and job["kind"] in self.unlisted:
                text = f"Its study began on {record.server}, and goes on only through that address."
                self._listener.event("warning", record.label, text)
            return
        if record and is_relisted and not record.told and record.status in (*_ENDED, "skipped"):
            self._announcer.announce(record)
        if record and (record.status in _ENDED or (record.status == "older" and not self._scope.existing)):
            return
        rule = eligibility.rule_for(job, self._rule_set)
        if rule is None:
            self.gone(uid, "It is being deleted, or no rule matches it any more.")
            return
        if record is None:
            if created_at(job) < self._since and not self._scope.existing:
                return
            record = JobRecord(
                uid, self._cluster.server, job["kind"], metadata["namespace"], metadata["name"]
            )
            was_there = (
                self._is_first_start and job["kind"] in self.unlisted and created_at(job) == self._since
            )
            if was_there and not self._scope.existing:
                record.status = "older"
                self._state.put(record)
                return
        if record.version != eligibility.version_of(job):
            record.version = eligibility.version_of(job)
            was_waiting = bool(self._queue.waiting.pop(uid, None))
            self._judge.judge(job, rule, partial(self._judged, record, rule, was_waiting))

    def _judged(self, record: JobRecord, rule: WatchRule, was_waiting: bool, judgement: Judgement) -> None:
        if judgement == "suspended":
            self.suspend(record)
            return
        if not isinstance(judgement, Exception):
            size = judgement.size
        elif eligibility.may_pass(judgement):
            size = UNKNOWN_SIZE  # it is judged again when its turn comes
        else:
            self.settle(record, "skipped", eligibility.explain(judgement))
            return
        if record.status != "queued" or not record.queued_at:
            record.status, record.queued_at = "queued", time.time()
        self._state.put(record)
        self._queue.waiting[record.uid] = Entry(record, size)
        if not was_waiting:
            self._listener.event("queued", record.label, f"Rule {rule.number} takes it.")

    def suspend(self, record: JobRecord) -> None:
        if record.status != "suspended":
            self._listener.event(
                "waits", record.label, "The job is suspended. It is taken once it is resumed."
            )
        record.status = "suspended"
        self._state.put(record)

    def begin(self, record: JobRecord, message: str) -> None:
        self._announcer.announce(replace(record, message=message))

    def settle(self, record: JobRecord, status: Status, message: str, verdict: str = "") -> None:
        """A skip for the same reason as before is not news."""
        is_news = (record.status, record.message) != (status, message)
        record.told = record.told and record.message == message
        record.status, record.message = status, message
        self._state.put(record)
        if is_news:
            self.summary.add_job(record.label, status, message, record.study.rpartition("/")[2], verdict)
            self._listener.event(status, record.label, message)
            self._announcer.announce(record)

    def told(self, said: JobRecord) -> None:
        record = self._state.get(said.uid)
        if record and (record.status, record.message) == (said.status, said.message):
            record.told = True
            self._state.put(record)
