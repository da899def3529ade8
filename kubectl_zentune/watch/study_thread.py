"""One job's study, in a thread of its own. Slow to import, so a watcher with nothing to do never does."""

from __future__ import annotations

import copy
import dataclasses
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.backends.waiting.capacity_monitor import CapacityMonitor
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.text import format_params
from kubectl_zentune.planning.hooks import Hooks, patched_clone
from kubectl_zentune.planning.knob_checks import trial_warnings
from kubectl_zentune.planning.planner import plan_warnings
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.locks import is_in_use
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import lifecycle, phases
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.loop import StudyLoop
from kubectl_zentune.study.observer import LiveTrial, Observer
from kubectl_zentune.watch import messages
from kubectl_zentune.watch.rules import eligibility, job_checks
from kubectl_zentune.watch.rules.rules import RuleSet, WatchRule
from kubectl_zentune.watch.state import JobRecord
from kubectl_zentune.workloads.kinds import kind_named

_MAKING = threading.Lock()  # Optuna's set-up of a new database is not safe in two threads at once


@dataclass(frozen=True)
class WatchContext:
    cluster: Cluster
    book: RuleSet
    home: Path
    room: Callable[[], CapacityMonitor]


def propose(taken: eligibility.AcceptedJob, cluster: Cluster, home: Path) -> lifecycle.Proposal:
    settings = taken.settings.model_copy(update={"output_dir": taken.settings.output_dir or str(home)})
    hooks = taken.rule.hooks or Hooks()
    proposal = lifecycle.propose(lifecycle.Request(taken.job, settings, cluster, hooks=hooks))
    plan = dataclasses.replace(proposal.facts.plan, allow_repeats=taken.rule.converts)
    return lifecycle.Proposal(proposal.folder, dataclasses.replace(proposal.facts, plan=plan))


class StudyRun(Observer):
    """Tells `report` of its course, and ends with exactly one `reports.Over`."""

    def __init__(
        self, record: JobRecord, around: WatchContext, report: Callable[[messages.Report], None]
    ) -> None:
        self._record, self._around, self._report = dataclasses.replace(record), around, report
        self._loop: StudyLoop | None = None
        self._paused = self._interrupted = False
        self._began: dict[int, float | None] = {}  # by trial; None while it is held
        self._stored = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"study-{record.name}", daemon=True)

    def folder_is_stored(self) -> None:
        self._stored.set()

    def stop(self, *, now: bool) -> None:
        self._paused = True
        if now:
            self._interrupted = True
        if loop := self._loop:
            (loop.interrupt if self._interrupted else loop.pause)()

    def _run(self) -> None:
        over = messages.Over("failed", "The study's thread ended unexpectedly.")
        try:
            database = self._database()
            over = self._resume(database) if database else self._begin()
        except Exception as error:
            is_taken = isinstance(error, _StudyInUseError)
            is_unanswered = isinstance(error, ClusterError) and error.status in (0, 401)
            over = messages.Over(
                "failed" if self._database() else "skipped",
                eligibility.explain(error),
                may_pass=is_taken or eligibility.may_pass(error),
                counts_as_attempt=not (is_taken or is_unanswered),
            )
        finally:
            self._report(over)

    def _database(self) -> Path | None:
        """The study's, once it exists."""
        path = Path(self._record.study) / folders.DATABASE
        return path if self._record.study and path.exists() else None

    def _begin(self) -> messages.Over:
        """The job is read and judged afresh, so that what is checked is what runs."""
        record, around = self._record, self._around
        job = around.cluster.find(kind_named(record.kind).resource, record.namespace, record.name)
        if job is None:
            return messages.Over("dropped", "The job is gone.")
        rule = eligibility.rule_for(job, around.book) if job["metadata"]["uid"] == record.uid else None
        if rule is None:
            return messages.Over("dropped", "The job is gone, or no rule matches it any more.")
        taken = eligibility.judge(job, rule, around.cluster)
        if taken == "suspended":
            return messages.Over("suspended", "It waits until the job is resumed.")
        proposal = propose(taken, around.cluster, around.home)
        trial = lifecycle.first_trial(proposal, rule.hooks or Hooks())
        backend = self._backend_for(proposal.facts)
        plan = proposal.facts.plan
        warnings = [*taken.warnings, *plan_warnings(plan, taken.job), *backend.check(trial)]
        warnings += trial_warnings(patched_clone(proposal.facts.source.workload(), plan.patches), plan)
        if self._paused:
            return messages.Over("paused")
        record.study = str(proposal.folder)
        self._report(messages.Placed(record.study))
        self._stored.wait()  # else a kill at this point would leave a study that nobody resumes
        with ExitStack() as stack:
            with _MAKING:
                store = stack.enter_context(lifecycle.begin(proposal))
            return self._work(store, backend, rule, taken.size, warnings, resumed=False)

    def _resume(self, database: Path) -> messages.Over:
        if is_in_use(database.parent):
            raise _StudyInUseError(f"Another process is working on the study '{database.parent.name}'.")
        with ExitStack() as stack:
            with _MAKING:
                store = stack.enter_context(lifecycle.reopen(database))
            if store.facts.verdict:
                return self._ending(store, "")
            source = store.facts.source.workload()
            rule = self._around.book.first_match(source.manifest)
            hooks = (rule and rule.hooks) or Hooks()
            lifecycle.check_same_hooks(store, hooks, "Give its rule the same ones again.")
            lifecycle.resume_with(store, Settings(), self._around.cluster)
            facts = store.facts
            job = patched_clone(source, facts.plan.patches)
            waits_in = facts.site.namespace if facts.site.wait_resources else None
            size = job_checks.size_of(source, job, facts.plan, waits_in, converts=facts.has_converter)
            backend = self._backend_for(facts)
            return self._work(
                store, backend, rule, size, lifecycle.check_resumed(store, backend), resumed=True
            )

    def _backend_for(self, facts: StudyRecord) -> Backend:
        room = self._around.room() if facts.site.wait_resources else None
        return lifecycle.backend_for(facts, self._around.cluster, room=room)

    def _work(
        self,
        store: StudyStore,
        backend: Backend,
        rule: WatchRule | None,
        size: job_checks.StudySize,
        warnings: list[str],
        *,
        resumed: bool,
    ) -> messages.Over:
        folders.link_study(self._around.home, store.folder)
        sampler = copy.deepcopy(rule.sampler) if rule else None  # it has state, and studies run side by side
        loop = StudyLoop(
            store, backend, Clock(), hooks=rule.hooks if rule else None, sampler=sampler, observer=self
        )
        self._loop = loop
        if self._paused:
            self.stop(now=False)
        self._report(messages.Begun(store.facts.study_id, size, *self._count(), resumed))
        for warning in warnings:
            self.warning(warning)
        outcome = loop.run()
        if not outcome.done:
            return messages.Over("paused")
        return self._ending(store, eligibility.explain(outcome.fault) if outcome.fault else "")

    def _ending(self, store: StudyStore, fault: str) -> messages.Over:
        findings = StudyResult.of(store)
        verdict = findings.verdict
        best = f"Best: {format_params(verdict.params)}." if verdict.params else ""
        last = next((trial for trial in reversed(store.history) if trial.state == "failed"), None)
        if verdict.name == "failed" and not fault and last:
            fault = f"Trial {last.number} failed ({last.reason}): {last.message}"
        text = " ".join(filter(None, (f"Study {store.name}:", findings.headline(), best, fault)))
        return messages.Over("failed" if verdict.name == "failed" else "finished", text, verdict.name)

    def _count(self) -> tuple[int, int]:
        """The trials that are done, and the most that are left."""
        assert self._loop
        facts, history = self._loop.store.facts, self._loop.store.history
        done = sum(trial.state != "running" for trial in history)
        return done, phases.most_runs_left(facts.plan, history, has_converter=facts.has_converter)

    def trial_changed(self, trial: LiveTrial) -> None:
        number, waiting = trial.record.number, trial.waiting
        held = bool(waiting and waiting.held)
        self._began[number] = None if held else self._began.get(number) or time.monotonic()
        note = waiting.message if waiting and waiting.is_obstacle else ""
        self._report(messages.TrialWaits(note, self._began[number]))

    def trial_finished(self, record: TrialRecord) -> None:
        began = self._began.pop(record.number, None)
        seconds = max(record.seconds, time.monotonic() - began if began else 0.0)
        self._report(messages.TrialEnded(dataclasses.replace(record, curve=[]), seconds, *self._count()))

    def warning(self, text: str) -> None:
        self._report(messages.Warned(text))


class _StudyInUseError(InputError):
    """Someone resumed the study by hand."""
