"""Which jobs are taken, skipped or done. It keeps the stored state, the queue and the owners in step."""

import time
from functools import partial

from kubectl_zentune.kube.objects import created_at
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.watch.context import WatchContext
from kubectl_zentune.watch.job_events import Announcer
from kubectl_zentune.watch.judge import Judge, Judgement
from kubectl_zentune.watch.queue.ordering import Slots
from kubectl_zentune.watch.queue.study_queue import UNKNOWN_SIZE, Entry, StudyQueue
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import WatchRule
from kubectl_zentune.watch.state import JobRecord, Status, WatchState
from kubectl_zentune.watch.status import Summary

_ENDED = ("finished", "failed")


class JobTracker:
    """For the watcher's thread."""

    def __init__(self, around: WatchContext, state: WatchState, kinds: set[str], launched: float) -> None:
        self._around, self._scope, self._listener = around, around.scope, around.listener
        self._server, limits = around.cluster.server, around.rule_set.limits
        slots = Slots(limits.max_concurrent_tuning, limits.max_concurrent_tuning_per_namespace)
        self.state, self.queue = state, StudyQueue(slots, state.corrections())
        self.judge, self.announcer = Judge(around), Announcer(around, self._told)
        self.summary = Summary()
        self.unlisted = kinds  # those whose first list is not in yet
        self._meanwhile: dict[str, Manifest | None] = {}  # by UID; None for a job that was deleted
        self._is_first_start = state.first_start is None
        self._since = state.first_start or float(int(launched))  # a job's stamp has whole seconds
        if self._is_first_start:
            state.note_first_start(self._since)
        for record in state.records(self._server, around.scope.namespace):
            if record.status == "running":  # it goes on even if its job is gone
                self.queue.waiting[record.uid] = Entry(record, UNKNOWN_SIZE)

    def known(self, kind: str) -> set[str]:
        """The UIDs of the stored jobs, which may have been deleted while nobody watched."""
        records = self.state.records(self._server, self._scope.namespace)
        return {record.uid for record in records if record.kind == kind}

    def gone(self, uid: str, why: str = "The job was deleted before its turn.") -> None:
        self.judge.forget(uid)
        if uid in self.queue.running:
            self._meanwhile[uid] = None
            return
        record = self.state.get(uid)
        if record and record.status != "running":
            self.queue.waiting.pop(uid, None)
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
        self.state.forget(record.uid)
        if record.status in ("queued", "running"):
            self._listener.event("dropped", record.label, why)

    def changed(self, job: Manifest, *, is_listed: bool = False) -> None:
        metadata, uid = job["metadata"], job["metadata"]["uid"]
        record = self.state.get(uid)
        if uid in self.queue.running:
            self._meanwhile[uid] = job
            return
        if record and record.status == "running":
            if record.server != self._server and job["kind"] in self.unlisted:
                text = f"Its study began on {record.server}, and goes on only through that address."
                self._listener.event("warning", record.label, text)
            return
        if record and is_listed and not record.told and record.status in (*_ENDED, "skipped"):
            self.announcer.announce(record)
        if record and (record.status in _ENDED or (record.status == "older" and not self._scope.existing)):
            return
        rule = eligibility.rule_for(job, self._around.rule_set)
        if rule is None:
            self.gone(uid, "It is being deleted, or no rule matches it any more.")
            return
        if record is None:
            if created_at(job) < self._since and not self._scope.existing:
                return
            record = JobRecord(uid, self._server, job["kind"], metadata["namespace"], metadata["name"])
            was_there = self._is_first_start and job["kind"] in self.unlisted
            if was_there and created_at(job) == self._since and not self._scope.existing:
                record.status = "older"
                self.state.put(record)
                return
        if record.version != eligibility.version_of(job):
            record.version = eligibility.version_of(job)
            was_waiting = bool(self.queue.waiting.pop(uid, None))
            self.judge.judge(job, rule, partial(self._judged, record, rule, was_waiting))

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
        self.state.put(record)
        self.queue.waiting[record.uid] = Entry(record, size)
        if not was_waiting:
            self._listener.event("queued", record.label, f"Rule {rule.number} takes it.")

    def suspend(self, record: JobRecord) -> None:
        if record.status != "suspended":
            self._listener.event(
                "waits", record.label, "The job is suspended. It is taken once it is resumed."
            )
        record.status = "suspended"
        self.state.put(record)

    def settle(self, record: JobRecord, status: Status, message: str, verdict: str = "") -> None:
        """A skip for the same reason as before is not news."""
        is_news = (record.status, record.message) != (status, message)
        record.told = record.told and record.message == message
        record.status, record.message = status, message
        self.state.put(record)
        if is_news:
            self.summary.add_job(record.label, status, message, record.study.rpartition("/")[2], verdict)
            self._listener.event(status, record.label, message)
            self.announcer.announce(record)

    def _told(self, said: JobRecord) -> None:
        record = self.state.get(said.uid)
        if record and (record.status, record.message) == (said.status, said.message):
            record.told = True
            self.state.put(record)
