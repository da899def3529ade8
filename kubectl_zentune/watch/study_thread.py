"""One job's study, in a thread of its own."""

import copy
import dataclasses
import threading
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.model.errors import ClusterError, InputError, ZentuneError
from kubectl_zentune.model.process.time_limit import OutOfTimeError, time_limit
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.locks import is_in_use
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import lifecycle, phases
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.trials.live import LiveTrial
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.watch.context import WatchContext
from kubectl_zentune.watch.outcome import instead_of_study, outcome_of
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import DEFAULT_TRIALS, WatchRule
from kubectl_zentune.watch.supervisor import Over, Supervisor
from kubectl_zentune.workloads.kinds import kind_named

_IN_THE_CLUSTERS_WORDS = ("image", "quota", "unschedulable", "rejected")
_PLANNING_SECONDS = 60.0


def prepare(accepted: eligibility.AcceptedJob, home: Path, inputs: Inputs) -> lifecycle.Study:
    output_dir = accepted.settings.output_dir or str(home)
    settings = accepted.settings.model_copy(update={"output_dir": output_dir})
    converts = accepted.rule.converts
    request = Request(accepted.job, settings, allow_repeats=converts, default_trials=DEFAULT_TRIALS)
    return lifecycle.prepare(request, inputs)


def inputs_of(rule: WatchRule | None, cluster: Cluster, capacity: CapacityMonitor | None = None) -> Inputs:
    if rule is None:
        return Inputs(cluster, capacity=capacity)
    sampler = copy.deepcopy(rule.sampler)  # it has state, and studies run side by side
    return Inputs(cluster, rule.hooks or Hooks(), sampler=sampler, capacity=capacity)


class StudyRun(Observer):
    """Tells its supervisor of its course, and ends with exactly one `Over`."""

    def __init__(self, around: WatchContext, supervisor: Supervisor) -> None:
        self._around, self.supervisor = around, supervisor
        self._record = dataclasses.replace(supervisor.entry.record)
        self._study: lifecycle.Study | None = None
        self._store: StudyStore | None = None
        self._paused = self._interrupted = False
        self._began: dict[int, float | None] = {}  # by trial; None while it is held
        self.thread = threading.Thread(target=self._run, name=f"study-{self._record.name}", daemon=True)

    def stop(self, *, now: bool) -> None:
        self._paused = True
        if now:
            self._interrupted = True
        if self._study and self._interrupted:
            self._study.controls.interrupt()
        elif self._study:
            self._study.controls.pause()

    def _run(self) -> None:
        over = Over("failed", "The study's thread ended unexpectedly.")
        try:
            database = self._database()
            over = self._resume(database) if database else self._begin()
        except Exception as error:
            is_taken = isinstance(error, _StudyInUseError)
            is_unanswered = isinstance(error, ClusterError) and error.status in (0, 401)
            over = Over(
                "failed" if self._database() else "skipped",
                eligibility.explain(error),
                may_pass=is_taken or eligibility.may_pass(error),
                counts_as_attempt=not (is_taken or is_unanswered),
            )
        finally:
            self._around.post(self.supervisor.over, over)

    def _database(self) -> Path | None:
        """The study's, once it exists."""
        path = Path(self._record.study) / folders.DATABASE
        return path if self._record.study and path.exists() else None

    def _begin(self) -> Over:
        """The job is read and judged afresh, so that what is checked is what runs."""
        record, around = self._record, self._around
        job = around.cluster.find(kind_named(record.kind).resource, record.namespace, record.name)
        if job is None:
            return Over("dropped", "The job is gone.")
        rule = eligibility.rule_for(job, around.rule_set) if job["metadata"]["uid"] == record.uid else None
        if rule is None:
            return Over("dropped", "The job is gone, or no rule matches it any more.")
        try:
            with time_limit(_PLANNING_SECONDS, is_cancelled=lambda: self._paused):
                accepted = eligibility.judge(job, rule, around.cluster)
                if accepted == "suspended":
                    return Over("suspended", "It waits until the job is resumed.")
                study = prepare(accepted, around.home, inputs_of(rule, around.cluster, around.monitor))
                warnings = [*accepted.warnings, *study.warnings(), *study.check()]
        except OutOfTimeError:
            if self._paused:
                return Over("paused")
            raise
        if self._paused:
            return Over("paused")
        seconds = rule.settings.reuse
        with ExitStack() as stack:
            with around.reusing if seconds else nullcontext():
                over = instead_of_study(study.folder, study.facts, seconds) if seconds else None
                if over:
                    return over
                store = stack.enter_context(self._create(study))
            return self._work(study, store, accepted.size, warnings, resumed=False)

    def _create(self, study: lifecycle.Study) -> AbstractContextManager[StudyStore]:
        self._record.study = str(study.folder)
        self._around.post(self.supervisor.placed, self._record.study)
        self.supervisor.folder_is_stored.wait()  # else a kill now would leave a study that nobody resumes
        return lifecycle.create(study.folder, study.facts)

    def _resume(self, database: Path) -> Over:
        if is_in_use(database.parent):
            raise _StudyInUseError(f"Another process is working on the study '{database.parent.name}'.")
        around = self._around
        with lifecycle.reopen(database) as store:
            if store.facts.verdict:
                return self._ending(store, None)
            source = store.facts.source.workload()
            rule = around.rule_set.first_match(source.manifest)
            study = lifecycle.resume(store, Settings(), inputs_of(rule, around.cluster, around.monitor))
            facts = study.facts
            job = patched_clone(source, facts.plan.patches)
            waits_in = facts.site.namespace if facts.site.wait_resources else None
            size = eligibility.size_of(source, job, facts.plan, waits_in)
            return self._work(study, store, size, [*study.warnings(), *study.check()], resumed=True)

    def _work(
        self,
        study: lifecycle.Study,
        store: StudyStore,
        size: eligibility.StudySize,
        warnings: list[str],
        *,
        resumed: bool,
    ) -> Over:
        folders.link_study(self._around.home, store.folder)
        self._study, self._store = study, store
        if self._paused:
            self.stop(now=False)
        self._around.post(self.supervisor.begun, store.facts.study_id, size, self._count(), resumed=resumed)
        if store.facts.earlier and not resumed:
            names = ", ".join(earlier.name for earlier in store.facts.earlier)
            self.history_checked(f"It starts from earlier studies of the same job: {names}.")
        for warning in warnings:
            self.warning(warning)
        outcome = study.run(store, self)
        if not outcome.done:
            return Over("paused")
        return self._ending(store, outcome.fault)

    def _ending(self, store: StudyStore, fault: ZentuneError | None) -> Over:
        result = StudyResult.of(store)
        verdict = result.verdict
        last = next((trial for trial in reversed(store.history) if trial.state == "failed"), None)
        why = ""  # it becomes part of an Event, so it quotes no log
        if last and (fault or verdict.name == "failed"):
            self.warning(fault.message if fault else f"Trial {last.number} failed: {last.message}")
            cause = last.message if last.reason in _IN_THE_CLUSTERS_WORDS else ""
            hint = fault.hint if fault else f"Read its log: kubectl zentune logs {store.name} {last.number}"
            why = f"Trial {last.number} failed ({last.reason}). {cause} {hint}"
        text = outcome_of(result, why)
        return Over("failed" if verdict.name == "failed" else "finished", text, verdict.name)

    def _count(self) -> tuple[int, int]:
        """The trials that are done, and the most that are left."""
        assert self._store
        facts, history = self._store.facts, self._store.history
        done = sum(trial.state != "running" for trial in history)
        return done, phases.most_runs_left(Runs(facts.plan, history))

    def trial_changed(self, trial: LiveTrial) -> None:
        number, waiting = trial.record.number, trial.waiting
        held = bool(waiting and waiting.held)
        self._began[number] = None if held else self._began.get(number) or time.monotonic()
        note = waiting.message if waiting and waiting.is_obstacle else ""
        self._around.post(self.supervisor.trial_waits, note, self._began[number])

    def trial_finished(self, record: TrialRecord) -> None:
        began = self._began.pop(record.number, None)
        seconds = max(record.seconds, time.monotonic() - began if began else 0.0)
        self._around.post(self.supervisor.trial_ended, record, seconds, self._count())

    def history_checked(self, text: str) -> None:
        self._around.post(self.supervisor.say, "history", text)

    def warning(self, text: str) -> None:
        self._around.post(self.supervisor.say, "warning", text)


class _StudyInUseError(InputError):
    """Someone resumed the study by hand."""
