"""The one study loop, behind `tune`, `watch` and `PyTorchJobTuner`."""

import math
from dataclasses import dataclass, replace
from queue import SimpleQueue

from optuna.samplers import BaseSampler

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.events import Event, Timed
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.model.trial import Goal, Order, TrialRecord
from kubectl_zentune.planning.cost import gpu_count
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.search.search import Search
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study import cheapest, goals, phases, second_stage
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.forecast import forecast
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.searching import Searching
from kubectl_zentune.study.shared_faults import IN_A_ROW, shared_fault
from kubectl_zentune.study.trials.knob_reach import unreached_fault
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.study.trials.running import RunningTrials
from kubectl_zentune.study.trials.stopping import INTERRUPTED, OUT_OF_BUDGET
from kubectl_zentune.study.verdict import verdict_of, verdict_so_far

REMOVAL_PATIENCE = 20.0  # seconds to wait for deletions when the study is cut off
ADOPTION_GRACE = 15.0  # an orphan may look overdue only because its end has not been heard of yet
_ASK_AGAIN = 0.1  # seconds, while the backend cannot say whether a trial still runs
_LONGEST_WAIT = 3600.0  # a queue takes no infinite timeout
_INSTANT = 1e-6  # sums of seconds round, and a deadline must not be missed by that


@dataclass(frozen=True)
class StudyOutcome:
    verdict: Verdict
    done: bool  # False when it was paused or interrupted, so a resume has work left
    fault: ZentuneError | None = None  # what ended the study early, with its cure


class Controls:
    """How other threads reach a study, at any time. They are safe in signal handlers too."""

    def __init__(self) -> None:
        self.events: SimpleQueue[Event | None] = SimpleQueue()
        self.paused = self.interrupted = False

    def pause(self) -> None:
        """Let running trials finish, and start no more."""
        self.paused = True
        self.events.put(None)

    def interrupt(self) -> None:
        """Delete running trials now."""
        self.interrupted = True
        self.pause()


class StudyLoop:
    """Owns a study while it runs."""

    def __init__(
        self,
        store: StudyStore,
        backend: Backend,
        clock: Clock,
        *,
        hooks: Hooks | None = None,
        sampler: BaseSampler | None = None,
        observer: Observer | None = None,
        controls: Controls | None = None,
        baseline_only: bool = False,
    ) -> None:
        self.store = store
        self._backend = backend
        self._clock = clock
        self._sampler = sampler
        self._baseline_only = baseline_only
        self.controls = controls or Controls()
        self._events = self.controls.events
        self._observer = observer = observer or Observer()
        self._trials = RunningTrials(
            store, backend, clock, hooks or Hooks(), observer, self._events.put, self._long_run_for
        )
        self._search: Search | None = None
        self._finding = ""
        self._baseline_tried = False
        self._fault: ZentuneError | None = None
        self._faults_checked = 0
        self._search_budget = math.inf
        self._no_deadlines_until = -math.inf

    def run(self) -> StudyOutcome:
        try:
            self._recover()
            self._work()
        finally:
            self._wind_down()
        done = self._fault is not None or not (self.controls.paused or self._baseline_only)
        verdict = (verdict_of if done else verdict_so_far)(self._trials.runs)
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
            kept = [t for t in store.history if store.facts.site.keep_trials and not t.measured.cut_short]
            self._backend.clean(keep={trial.job for trial in (*orphans, *kept)})
        for record in store.history:
            if record.number in unfinalized and record.state != "running":
                store.finalize(record)
        for record in orphans:
            self._baseline_tried |= record.role == "baseline"
            self._no_deadlines_until = self._clock.now() + ADOPTION_GRACE
            self._trials.submit(record, adopt=True)

    def _work(self) -> None:
        event: Event | None = None
        while not self.controls.interrupted:
            if not isinstance(event, Timed):
                self._start_trials()
            if self._fault or not self._trials.live:
                return
            event = self._clock.take(self._events, self._time_to_deadline())
            if event is not None:
                self._trials.handle(event, may_retry=not self.controls.paused)
            if self._events.empty():  # a trial that has ended is not overdue
                self._enforce_deadlines()

    def _start_trials(self) -> None:
        while True:
            plan, finished = self.store.facts.plan, self._trials.finished
            while self._faults_checked < len(finished) and not self._fault:
                self._faults_checked += 1
                worked = any(trial.state == "complete" for trial in self.store.history)
                seen = finished[: self._faults_checked]
                self._fault = shared_fault(plan, seen, self.store.name, worked=worked)
                self._fault = self._fault or unreached_fault(plan, self.store.history)
            self._search_budget = phases.search_budget(self._trials.runs)
            if self.controls.paused or self._fault or not self._start_one():
                return

    def _start_one(self) -> bool:
        runs, live = self._trials.runs, self._trials.live.values()
        if len(live) >= runs.plan.parallel or any(trial.record.role != "search" for trial in live):
            return False  # baselines and confirmations run alone, so that nothing of ours disturbs them
        if not self._baseline_tried and phases.needs_baseline(runs):
            self._baseline_tried = True
            return self._start(Order("baseline", goal=goals.usual(runs)))
        if runs.plan.objective is None:
            return False
        if self._search is None and not runs.having("search"):
            if not self._baseline_only and self._start(cheapest.memory_run(self.store.facts, runs)):
                return True
            self._complete_plan()
        if self._fault or self._baseline_only:
            return False
        runs, facts = self._trials.runs, self.store.facts
        self._search = self._search or Search(runs.plan, self._sampler)
        if owed := phases.catching_up(runs):
            return not live and self._start(*owed)
        limits, searching = (runs.plan.n_trials, runs.plan.budget), Searching(facts, runs, self._sampler)
        advice, has_ended = searching.advice, facts.search_ended_at == limits
        if advice.finding not in ("", self._finding) and not has_ended:
            self._finding = advice.finding
            self._observer.history_checked(advice.finding)
        is_open = not (has_ended or advice.waits or (live and searching.is_guided) or searching.is_found)
        if is_open and self._start_search(self._search, searching):
            return True
        order = None if live else phases.after_search(runs, self._search, facts.inspection)
        if order and is_open:
            self.store.update(search_ended_at=limits)
        return self._start(
            replace(order, goal=searching.goal) if order and order.trims is not None else order
        )

    def _long_run_for(self, runs: Ranking, run: TrialRecord) -> Goal | None:
        if self.controls.paused:
            return None
        return Searching(self.store.facts, runs, self._sampler).long_run_for(run)

    def _start(self, order: Order | None, why: str = "") -> bool:
        if why:
            self._observer.finding(why)
        if order and order.role == "confirm" and order.goal.is_long and not order.params:
            self._observer.progress("The unchanged job runs as far as the winner did, to compare fairly.")
        if order:
            self._trials.submit(TrialRecord(self.store.reserve_number(), order))
        return order is not None

    def _complete_plan(self) -> None:
        before, baseline = self.store.facts.plan, second_stage.baseline_of(self.store)
        try:
            plan = second_stage.completed_plan(self.store.facts, baseline) if baseline else before
            self.store.update(plan=plan)
            if plan.presets != before.presets:
                self._observer.knobs_picked(plan)
        except InputError as refusal:
            self._fault = refusal
        if not (self._fault or self._baseline_only):
            self._fault = second_stage.reason_not_to_search(self.store.facts, self._trials.runs)
        if not self._fault and (ahead := forecast(self._trials.runs)):
            self._observer.progress(ahead.describe(gpu_count(self.store.facts.source.workload())))

    def _start_search(self, search: Search, searching: Searching) -> bool:
        runs, plan = self._trials.runs, self.store.facts.plan
        count = phases.searched(runs.trials)
        expected = phases.typical_seconds(runs) * (len(self._trials.active) + 1) if count else 0.0
        if count >= plan.trial_limit or self._trials.spent() + expected >= self._search_budget - _INSTANT:
            return False
        recent = [trial for trial in self._trials.finished if trial.role == "search"][-IN_A_ROW:]
        if len(recent) == IN_A_ROW and all(map(runs.other_hardware, recent)):
            return False  # they ran in vain, and so would the next
        with storage_errors(self.store.folder):
            trial = searching.next_trial(self.store.study, search)
        if trial is not None:
            self._trials.submit_point(trial, searching.goal)
        return trial is not None

    def _time_to_budget(self) -> float:
        running = [trial for trial in self._trials.active if trial.started is not None]
        budget = self.store.facts.plan.budget
        if budget is None or not running:
            return math.inf
        is_search = running[0].record.role == "search" and not running[0].record.goes_on
        limit = self._search_budget if is_search else budget
        return (limit - self._trials.spent()) / len(running)

    def _time_to_deadline(self) -> float:
        now = self._clock.now()
        waits = [trial.due - now for trial in self._trials.active]
        return max(min([_LONGEST_WAIT, self._time_to_budget(), *waits]), self._no_deadlines_until - now)

    def _enforce_deadlines(self) -> None:
        now = self._clock.now() + _INSTANT
        if now < self._no_deadlines_until:
            return
        out_of_budget = self._time_to_budget() <= _INSTANT
        for trial in self._trials.active:
            overdue, started = trial.due <= now, trial.started is not None
            if (overdue or out_of_budget) and started and not self._backend.still_runs(trial.run.job):
                self._no_deadlines_until = now + _ASK_AGAIN  # it may have ended in time, unheard
            elif overdue:
                self._trials.review(trial, at=trial.run_time(now))
            elif out_of_budget:
                self._trials.review(trial, OUT_OF_BUDGET)
            elif self.controls.paused and not started and trial.waiting and trial.waiting.held:
                self._trials.review(trial, INTERRUPTED)

    def _wind_down(self) -> None:
        """Leave no job behind, even when results can no longer be stored."""
        try:
            for trial in self._trials.active:
                self._trials.review(trial, INTERRUPTED)
            deadline = self._clock.now() + REMOVAL_PATIENCE
            while self._trials.live and (left := deadline - self._clock.now()) > 0:
                if event := self._clock.take(self._events, left):
                    self._trials.handle(event, may_retry=False)
        finally:
            for trial in self._trials.active:
                self._backend.stop(trial.run.job)
            self._backend.close()
