"""The running trials of a study: submits them, follows their events, ends them and stores their results."""

from __future__ import annotations

import dataclasses
import math

import optuna

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.speed import Reference, Score, Speedometer
from kubectl_zentune.model import events
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Emit, Event, Failure, Reason
from kubectl_zentune.model.objective import Objective, SeriesChoice
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.result import State, TrialRecord, reference_of
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.planning.knob_effects import may_resize_steps
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.guards import rulings, wording
from kubectl_zentune.study.guards.reach import Reach, goals_for
from kubectl_zentune.study.trials import judging, knob_reach, notices
from kubectl_zentune.study.trials.deadlines import cluster_deadline
from kubectl_zentune.study.trials.early_stopping import Cutoffs
from kubectl_zentune.study.trials.observer import LiveTrial, Observer
from kubectl_zentune.study.trials.retries import Retries
from kubectl_zentune.study.trials.scoring import score
from kubectl_zentune.study.trials.submitting import Submitter
from kubectl_zentune.workloads.base import Workload


class RunningTrials:
    def __init__(
        self, store: StudyStore, backend: Backend, clock: Clock, hooks: Hooks, observer: Observer, emit: Emit
    ) -> None:
        self._store = store
        self._backend = backend
        self._clock = clock
        self._hooks = hooks
        self._observer = observer
        self._emit = emit
        self._submitter = Submitter(store, hooks)
        self._retries = Retries(store, observer)
        self.live: dict[str, LiveTrial] = {}
        self.finished: list[TrialRecord] = []  # by this process, in order
        self._longest_start = 0.0
        self.cutoffs = Cutoffs.of(store.facts.plan, store.history)

    def change_plan(self, plan: Plan) -> None:
        before = self._store.facts.plan
        if plan != before:
            self._store.update(plan=plan)
        if plan.presets != before.presets:
            self._observer.knobs_picked(plan)

    def start_search(self, trial: optuna.Trial) -> None:
        record = TrialRecord(trial.number, "search")
        try:
            job = self._submitter.search_job(trial)
            record.params = dict(trial.params)
            self._submit(record, job)
        except (HookError, InputError, optuna.TrialPruned) as error:
            record.params = dict(trial.params)
            record.state, record.reason = "failed", "rejected"
            record.message = str(error) or "job_converter pruned the trial."
            self._store.finalize(record)
            self._announce(record)

    def start_from_record(self, record: TrialRecord, *, adopt: bool = False) -> None:
        """Run a trial whose job follows from its record: a baseline, a confirmation, a retry or an orphan."""
        self._submit(record, self._submitter.job_of(record), adopt=adopt)

    def _submit(self, record: TrialRecord, job: Workload, *, adopt: bool = False) -> None:
        facts = self._store.facts
        deadline = cluster_deadline(facts.plan, self.spent(), self._longest_start)
        record.guarded = goals_for(facts.plan, self._store.history, record)
        run = self._submitter.stored_run(record, job, deadline)
        measurements = Measurements(facts.plan, run.workload.replica_names(), facts.series)
        allowance = facts.plan.start_timeout
        now = self._clock.now()
        released = -math.inf if adopt else now
        speedometer = Speedometer(facts.plan, measurements)
        reach = Reach(facts.plan, self._store.history, record, measurements)
        self.live[run.job] = LiveTrial(
            record, run, measurements, speedometer, reach, now + allowance, allowance, deadline, released
        )
        self._share_reference()
        (self._backend.adopt if adopt else self._backend.start)(run, self._emit)
        self._observer.trial_changed(self.live[run.job])

    def handle(self, event: Event, *, may_retry: bool) -> None:
        if isinstance(event, events.Broken):
            with storage_errors(self._store.folder):  # a log that the disk had no room for
                raise event.error
        trial = self.live.get(event.job)
        if trial is None or trial.leaving != isinstance(event, events.Gone):
            return
        match event:
            case events.Sample() | events.Progress() | events.Milestone():
                self._on_measured(trial, event)
            case events.Placed():
                self._on_placed(trial, event)
            case events.Inspected():
                self._on_inspected(trial, event.inspection)
            case events.Waiting() if event != trial.waiting:
                trial.note_waiting(event, self._clock.now())
                self._observer.trial_changed(trial)
            case events.Started():
                self._on_started(trial, event)
            case events.Resumed() if not trial.record.resumed:
                trial.record.resumed = True
                self._observer.warning(
                    f"Trial {trial.record.number} resumed from a checkpoint, so it does not compare with a "
                    f"fresh run. Hide the checkpoint with --scratch PATH. The log says: {event.line}"
                )
            case events.Ended():
                self._on_ended(trial, event)
            case events.Gone():
                self._on_gone(trial, event, may_retry)

    def _on_started(self, trial: LiveTrial, event: events.Started) -> None:
        now = self._clock.now()
        if math.isfinite(trial.released) and math.isfinite(trial.start_deadline):
            self._longest_start = max(self._longest_start, now - trial.released)
        trial.started, trial.waiting = now - event.seconds_ago + event.ended_seconds_ago, None
        trial.record.started_at = self._clock.wall() - event.seconds_ago
        trial.notice_at = notices.next_notice(trial.run_time(now))
        self._observer.trial_changed(trial)

    def _on_measured(self, trial: LiveTrial, event: events.Timed) -> None:
        if not trial.measurements.add(event):
            return
        if trial.first_score:
            if judging.has_gone_far_enough(trial, event.at):
                judging.note_lasting(trial)
                self.complete(trial, trial.first_score)
            return
        seen = trial.speedometer.look()
        if seen is None:
            series = trial.speedometer.series()
            if series and math.isfinite(series.latest) and (trial.current is None or not series.window):
                trial.current = series.latest
            return
        found, look = seen
        trial.current = found.value
        may_end = look.is_known and judging.has_guarded_metrics(trial, found, event.at)
        whole, best = self.cutoffs.whole, self.cutoffs.level_for(trial.record)
        if may_end and not trial.record.long_run:
            self.complete(trial, found)
        elif whole and best and judging.is_slower(trial, found, look, whole, best):
            trial.record.estimate = found.value
            self.note_score(trial, found, None)
            self.end(trial, "stopped", "slower", judging.why_slower(found, best, self._store.facts.plan))
        elif look.is_known:
            trial.first_score, trial.first_clock = found, trial.speedometer.clock()
            if not may_end:
                self._wait_for_guards(trial, found)

    def _wait_for_guards(self, trial: LiveTrial, found: Score) -> None:
        """Unless it has already broken one that needs no waiting."""
        plan = self._store.facts.plan
        so_far = judging.so_far(trial, found, trial.run_time(self._clock.now()))
        if so_far.is_first_baseline:
            self._observer.finding(wording.still_awaited(plan, trial.reach.awaited, so_far))
        elif so_far.role == "search" and rulings.has_broken_early(plan, self._store.history, so_far):
            self.complete(trial, found)

    def note_score(self, trial: LiveTrial, found: Score | None, seconds: float | None) -> None:
        """With no `seconds`, it is still running."""
        ran = trial.run_time(self._clock.now()) if seconds is None else seconds
        objective = self._store.facts.plan.objective
        judging.note_measurements(trial, objective, found, ran, has_ended=seconds is not None)

    def _share_reference(self) -> None:
        """Tell the running trials which run gives the objective its scale."""
        reference = reference_of(self._store.history)
        for trial in self.active:
            if reference and trial.reference is None:
                trial.reference = reference
                trial.speedometer.compare_with(
                    Reference(reference.value or 0.0, reference.timings, reference.printed),
                    may_resize=may_resize_steps(
                        self._store.facts.plan, trial.record.params, reference.params
                    ),
                )

    def _on_placed(self, trial: LiveTrial, event: events.Placed) -> None:
        pod_set = event.replica.rpartition("-")[0]
        trial.record.machine |= {f"{pod_set} {label}": value for label, value in event.labels.items()}
        if trial.record.is_first_baseline:
            self._store.update(node_kinds=self._store.facts.node_kinds | {pod_set: event.labels})

    def _on_inspected(self, trial: LiveTrial, inspection: Inspection) -> None:
        trial.inspection = inspection
        trial.record.hardware = inspection.gpu or inspection.cpu
        models = {"gpu": inspection.gpu, "cpu": inspection.cpu}
        trial.record.machine |= {key: model for key, model in models.items() if model}
        if trial.record.is_first_baseline:
            self._store.update(inspection=inspection)
            return
        plan, baseline = self._store.facts.plan, self._store.facts.inspection
        ignored = knob_reach.ignored_knobs(plan, trial.record.params, inspection, baseline)
        trial.record.ignored_knobs = list(ignored)
        if ignored:
            self.end(trial, "failed", "bad-flag", " ".join(ignored.values()))
        elif knob_reach.repeats_data(inspection, baseline):
            self.end(trial, "failed", "less-work", knob_reach.REPEATS_DATA)

    def _on_ended(self, trial: LiveTrial, event: events.Ended) -> None:
        record = trial.record
        record.peak_memory = event.peak_memory
        if self._met_cluster_deadline(trial, event):
            plan = self._store.facts.plan
            if self.spent() >= (plan.budget or math.inf):
                self.end(trial, "stopped", "budget", "The budget ran out.", event.seconds)
                return
            self._longest_start = plan.start_timeout
            words = "The cluster ended it at its deadline, before its own time was up."
            event = dataclasses.replace(event, failure=Failure("evicted", words))
        if event.failure and self._retries.runs_again(record, event.failure):
            record.lost_seconds += event.seconds
            record.seconds = record.lost_seconds
            self._remove(trial)
            return
        outcome = event.failure or score(trial, event.seconds, self._store.facts.plan.objective, self._hooks)
        if isinstance(outcome, Failure):
            record.hint = outcome.hint
            self.end(trial, "failed", outcome.reason, outcome.message, event.seconds)
            return
        if outcome.objective.is_duration:
            record.error = event.clock_error / outcome.value
        self.complete(trial, outcome, event.seconds)

    def _met_cluster_deadline(self, trial: LiveTrial, event: events.Ended) -> bool:
        """Whether it ended early because it was slow to start, or its limits have since grown."""
        is_timeout = event.failure is not None and event.failure.reason == "timeout"
        is_early = event.seconds < self._store.facts.plan.timeout_per_trial
        is_due = self._clock.now() - trial.released >= trial.cluster_deadline - 1  # stamps are whole seconds
        return is_timeout and is_early and is_due

    def complete(self, trial: LiveTrial, outcome: Score, seconds: float | None = None) -> None:
        facts = self._store.facts
        objective = facts.plan.objective
        if objective is None or (objective.may_be_pace and objective != outcome.objective):
            self._store.set_direction(outcome.objective.direction)
            self._store.update(plan=dataclasses.replace(facts.plan, objective=outcome.objective))
            self._observer.objective_chosen(outcome.objective)
        if facts.series is None and outcome.replica:
            self._store.update(series=SeriesChoice(outcome.replica, len(trial.logs())))
        self.note_score(trial, outcome, seconds)
        trial.record.value = outcome.value
        failure = self._unsound(trial, outcome.objective)
        if failure:
            trial.record.value, trial.record.hint = None, failure.hint
            if failure.reason == "guard":
                trial.record.estimate = outcome.value
            self.end(trial, "failed", failure.reason, failure.message, seconds)
            return
        self.end(trial, "complete", None, _overruled(outcome), seconds)

    def _unsound(self, trial: LiveTrial, objective: Objective) -> Failure | None:
        plan = self._store.facts.plan
        if plan.presets and plan.presets.keeps_batch:
            failure = knob_reach.other_batch(trial.record, reference_of(self._store.history))
            if failure:
                return failure
        if plan.cheapest:
            failure = judging.borrows_cpu(trial.record, reference_of(self._store.history))
            if failure:
                return failure
        history = self._store.history
        return judging.fault(plan, trial, objective, history) or rulings.trial_fault(
            plan, history, trial.record
        )

    def end(
        self,
        trial: LiveTrial,
        state: State,
        reason: Reason | None,
        message: str,
        seconds: float | None = None,
    ) -> None:
        """Store a trial's result, and only then remove its job. With no `seconds`, it is still running."""
        record = trial.record
        if not trial.is_noted:
            self.note_score(trial, None, None)
        record.state, record.reason, record.message = state, reason, message
        if seconds is not None:
            record.cut_short, record.seconds = False, record.lost_seconds + seconds
        record.curve = trial.speedometer.curve(self._store.facts.plan.objective, record.value)
        self._store.save(record)
        self._remove(trial)
        self._announce(record)

    def _remove(self, trial: LiveTrial) -> None:
        trial.leaving = True
        self._backend.stop(trial.run.job)

    def _announce(self, record: TrialRecord) -> None:
        self.finished.append(record)
        self.cutoffs = Cutoffs.of(self._store.facts.plan, self._store.history)
        self._share_reference()
        self._observer.trial_finished(record)
        if record.is_unchanged_job and record.state == "complete":
            self._tell_of_guards(record)

    def _tell_of_guards(self, unchanged: TrialRecord) -> None:
        plan, history = self._store.facts.plan, self._store.history
        if unchanged.is_first_baseline:
            for text in wording.after_baseline(plan, history, unchanged):
                self._observer.finding(text)
        for record in rulings.newly_broken(plan, history, unchanged):
            self._observer.finding(f"So trial {record.number} does not count. {record.message}")

    def _on_gone(self, trial: LiveTrial, event: events.Gone, may_retry: bool) -> None:
        del self.live[event.job]
        record = trial.record
        if record.state == "running" and may_retry:
            self._retries.set_aside(trial)
            self.start_from_record(record)
            return
        if record.state == "running":
            record.state, record.reason = "stopped", "interrupted"
        record.peak_memory = record.peak_memory or event.peak_memory
        self._store.finalize(record)

    @property
    def active(self) -> list[LiveTrial]:
        return [trial for trial in self.live.values() if not trial.leaving]

    def spent(self) -> float:
        """The sum of all trials' run times, up to now."""
        now = self._clock.now()
        return sum(t.seconds for t in self._store.history) + sum(t.run_time(now) for t in self.active)


def _overruled(found: Score) -> str:
    if found.printed is None or found.printed == found.value:
        return ""
    return f"It printed {found.printed:.4g}. This is its speed by the clock, for the baseline's work."
