"""The one study loop, behind `tune`, `watch` and `PyTorchJobTuner`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from queue import SimpleQueue

from optuna.samplers import BaseSampler

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.events import Event, Timed
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord, Verdict
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.search.search import Search
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study import cheapest, phases, second_stage
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.confirmation.candidates import for_search, winner_of
from kubectl_zentune.study.confirmation.next_run import next_run
from kubectl_zentune.study.guards import catching_up
from kubectl_zentune.study.history.guide import Advice, advise
from kubectl_zentune.study.shared_faults import shared_fault
from kubectl_zentune.study.trials.knob_reach import unreached_fault
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.study.trials.running import RunningTrials
from kubectl_zentune.study.trials.time_limits import TimeLimits

REMOVAL_PATIENCE = 20.0  # seconds to wait for deletions when the study is cut off
ADOPTION_GRACE = 15.0  # an orphan may look overdue only because its end has not been heard of yet
_ASK_AGAIN = 0.1
_LONGEST_WAIT = 3600.0
_INSTANT = 1e-6


@dataclass(frozen=True)
class StudyOutcome:
    verdict: Verdict
    done: bool  # False when it was paused or interrupted, so a resume has work left
    fault: ZentuneError | None = None  # what ended the study early, with its cure


class StudyLoop:
    """Owns a study while it runs. `pause` and `interrupt` are safe in any thread and in signal handlers."""

    def __init__(
        self,
        store: StudyStore,
        backend: Backend,
        clock: Clock,
        *,
        hooks: Hooks | None = None,
        sampler: BaseSampler | None = None,
        observer: Observer | None = None,
        baseline_only: bool = False,
    ) -> None:
        self.store = store
        self._backend = backend
        self._clock = clock
        self._sampler = sampler
        self._baseline_only = baseline_only
        self._events: SimpleQueue[Event | None] = SimpleQueue()
        self._observer = observer = observer or Observer()
        self._trials = RunningTrials(store, backend, clock, hooks or Hooks(), observer, self._events.put)
        self._limits = TimeLimits(store, self._trials, clock, observer)
        self._search: Search | None = None
        self._search_over = False
        self._advice = Advice()
        self._baseline_tried = False
        self._fault: ZentuneError | None = None
        self._faults_checked = 0
        self._search_budget = math.inf
        self._no_deadlines_until = -math.inf
        self._paused = False
        self._interrupted = False

    def pause(self) -> None:
        """Let running trials finish, and start no more."""
        self._paused = True
        self._events.put(None)

    def interrupt(self) -> None:
        """Delete running trials now."""
        self._interrupted = True
        self.pause()

    @property
    def _plan(self) -> Plan:
        return self.store.facts.plan

    def run(self) -> StudyOutcome:
        try:
            self._recover()
            self._work()
        finally:
            self._wind_down()
        done = self._fault is not None or not (self._paused or self._baseline_only)
        verdict = (phases.verdict_of if done else phases.verdict_so_far)(self._plan, self.store.history)
        self.store.update(verdict=verdict if done else None, verdict_so_far=None if done else verdict)
        return StudyOutcome(verdict, done, self._fault)

    def _recover(self) -> None:
        """Adopt what a dead process left running, and remove what it had not yet removed."""
        store = self.store
        if store.facts.verdict or store.facts.verdict_so_far:
            store.update(verdict=None, verdict_so_far=None)
        unfinalized = store.unfinalized()
        orphans = [trial for trial in store.history if trial.state == "running"]
        if unfinalized:
            kept = [t for t in store.history if store.facts.site.keep_trials and not t.cut_short]
            self._backend.clean(keep={trial.job for trial in (*orphans, *kept)})
        for record in store.history:
            if record.number in unfinalized and record.state != "running":
                store.finalize(record)
        for record in orphans:
            self._baseline_tried |= record.role == "baseline"
            self._no_deadlines_until = self._clock.now() + ADOPTION_GRACE
            self._trials.start_from_record(record, adopt=True)

    def _work(self) -> None:
        event: Event | None = None
        while not self._interrupted:
            if not isinstance(event, Timed):
                self._start_trials()
            if self._fault or not self._trials.live:
                return
            event = self._clock.take(self._events, self._time_to_deadline())
            if event is not None:
                self._trials.handle(event, may_retry=not self._paused)
            if self._events.empty():  # a trial that has ended is not overdue
                self._enforce_deadlines()

    def _start_trials(self) -> None:
        while True:
            finished = self._trials.finished
            while self._faults_checked < len(finished) and not self._fault:
                self._faults_checked += 1
                worked = any(trial.state == "complete" for trial in self.store.history)
                seen = finished[: self._faults_checked]
                self._fault = shared_fault(self._plan, seen, self.store.name, worked=worked)
                self._fault = self._fault or unreached_fault(self._plan, self.store.history)
            if self._plan.objective:
                self._search_budget = phases.search_budget(self._plan, self.store.history)
            if self._paused or self._fault or not self._start_one():
                return

    def _start_one(self) -> bool:
        plan, history, live = self._plan, self.store.history, self._trials.live.values()
        if len(live) >= plan.parallel or any(trial.record.role != "search" for trial in live):
            return False  # baselines and confirmations run alone, so that nothing of ours disturbs them
        if not self._baseline_tried and phases.needs_baseline(plan, history):
            self._baseline_tried = True
            self._trials.start_from_record(TrialRecord(self.store.reserve_number(), "baseline"))
            return True
        if plan.objective is None:
            return False
        if self._search is None and not second_stage.has_searched(self.store):
            if not self._baseline_only and self._start_memory_run():
                return True
            self._complete_plan()
        if self._fault or self._baseline_only:
            return False
        plan = self._plan
        self._search = self._search or Search(plan, self._sampler)
        owed = catching_up.owed_run(plan, history)
        if owed:
            return not live and self._start_unchanged(*owed)
        is_found = cheapest.is_cheapest_found(self.store.facts, history)
        if not (self._search_over or is_found) and self._start_search(self._search):
            return True
        if live:
            return False
        # A search that ended early for the sake of this winner opens again if the winner falls.
        self._search_over |= not (is_found or self._advice.holds)
        winner = winner_of(plan, history, self._search)
        return winner is not None and self._start_confirmation(winner)

    def _start_unchanged(self, record: TrialRecord, why: str) -> bool:
        self._observer.finding(why)
        record.number = self.store.reserve_number()
        self._trials.start_from_record(record)
        return True

    def _start_memory_run(self) -> bool:
        order = cheapest.memory_run(self.store.facts, self.store.history)
        if order:
            self._trials.start_from_record(
                TrialRecord(self.store.reserve_number(), "baseline", long_run=order)
            )
        return order is not None

    def _complete_plan(self) -> None:
        baseline = second_stage.baseline_of(self.store)
        try:
            if baseline:
                self._trials.change_plan(second_stage.completed_plan(self.store.facts, baseline))
        except InputError as refusal:
            self._fault = refusal
        if not (self._fault or self._baseline_only):
            self._fault = second_stage.reason_not_to_search(self.store.facts)

    def _start_search(self, search: Search) -> bool:
        plan, history = self._plan, self.store.history
        count = phases.searched(history)
        expected = phases.typical_seconds(history) * (len(self._trials.active) + 1) if count else 0.0
        if count >= plan.trial_limit or self._trials.spent() + expected >= self._search_budget - _INSTANT:
            return False
        if phases.keeps_missing_the_hardware(self._trials.finished, history):
            return False
        advice = advise(self.store.facts, history)
        if advice.finding not in ("", self._advice.finding):
            self._observer.history_checked(advice.finding)
        self._advice = advice
        if advice.waits or advice.holds:
            return False
        seen, first = for_search(plan, history), advice.point
        if first is None and plan.n_trials is None and search.is_settled(seen):
            return False
        with storage_errors(self.store.folder):
            trial = search.ask(self.store.study, seen, first)
        if trial is not None:
            self._trials.start_search(trial)
        return trial is not None

    def _start_confirmation(self, winner: TrialRecord) -> bool:
        record = next_run(self._plan, self.store.history, winner, self.store.facts.inspection)
        if record is None:
            return False
        record.number = self.store.reserve_number()
        self._trials.start_from_record(record)
        return True

    def _time_to_budget(self) -> float:
        running = [trial for trial in self._trials.active if trial.started is not None]
        if self._plan.budget is None or not running:
            return math.inf
        limit = self._search_budget if running[0].record.role == "search" else self._plan.budget
        return (limit - self._trials.spent()) / len(running)

    def _time_to_deadline(self) -> float:
        now = self._clock.now()
        waits = [self._limits.deadline(trial) - now for trial in self._trials.active]
        waits.append(self._limits.time_to_notice())
        return max(min([_LONGEST_WAIT, self._time_to_budget(), *waits]), self._no_deadlines_until - now)

    def _enforce_deadlines(self) -> None:
        now = self._clock.now() + _INSTANT
        if now < self._no_deadlines_until:
            return
        self._limits.give_notices(now)
        out_of_budget = self._time_to_budget() <= _INSTANT
        for trial in self._trials.active:
            overdue = self._limits.deadline(trial) <= now
            started = trial.started is not None
            if (overdue or out_of_budget) and started and not self._backend.still_runs(trial.run.job):
                self._no_deadlines_until = now + _ASK_AGAIN  # it may have ended in time, unheard
            elif overdue:
                self._limits.expire(trial)
            elif out_of_budget:
                self._trials.end(trial, "stopped", "budget", "The budget ran out.")
            elif self._paused and trial.started is None and trial.waiting and trial.waiting.held:
                self._trials.end(trial, "stopped", "interrupted", "The study was stopped.")

    def _wind_down(self) -> None:
        """Leave no job behind, even when results can no longer be stored."""
        try:
            for trial in self._trials.active:
                self._trials.end(trial, "stopped", "interrupted", "The study was stopped.")
            deadline = self._clock.now() + REMOVAL_PATIENCE
            while self._trials.live and (left := deadline - self._clock.now()) > 0:
                if event := self._clock.take(self._events, left):
                    self._trials.handle(event, may_retry=False)
        finally:
            for trial in self._trials.active:
                self._backend.stop(trial.run.job)
            self._backend.close()
