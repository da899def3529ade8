"""The running trials of a study: submits them, follows their events, ends them and stores their results."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import optuna

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.model import events
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Emit, Event, Failure
from kubectl_zentune.model.objective import SeriesChoice
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.training import Draws
from kubectl_zentune.model.trial import CUT_OFF, Goal, Measured, Order, Ruling, TrialRecord
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.planning.knob_effects import may_resize_steps
from kubectl_zentune.storage.folders import CONVERTED_FILE, MANIFEST_FILE
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study import soundness
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.guards import reach, rulings, wording
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.trials import knob_reach, places, retries, stopping
from kubectl_zentune.study.trials.builder import TrialBuilder, cluster_deadline
from kubectl_zentune.study.trials.live import LiveTrial
from kubectl_zentune.study.trials.observer import Observer

NOTICE_EVERY = 30.0  # seconds between lines of progress; a tenth of the run time once that is more


@dataclass(eq=False)
class RunningTrials:
    """`_long_run_for` is asked of a trial whose speed is known, with the runs as if it had ended."""

    _store: StudyStore
    _backend: Backend
    _clock: Clock
    _hooks: Hooks
    _observer: Observer
    _emit: Emit
    _long_run_for: Callable[[Ranking, TrialRecord], Goal | None]

    def __post_init__(self) -> None:
        self.live: dict[str, LiveTrial] = {}
        self.finished: list[TrialRecord] = []  # by this process, in order
        self._longest_start = 0.0
        self._told: set[str] = set()
        self._runs = Ranking(self._store.facts.plan, self._store.history)

    @property
    def runs(self) -> Ranking:
        """Read anew only when the plan or a stored trial has changed."""
        if self._runs.plan is not self._store.facts.plan or self._runs.trials is not self._store.history:
            self._runs = Ranking(self._store.facts.plan, self._store.history)
        return self._runs

    @property
    def active(self) -> list[LiveTrial]:
        return [trial for trial in self.live.values() if not trial.leaving]

    def spent(self) -> float:
        """The sum of all trials' run times, up to now."""
        return self.runs.spent + sum(trial.run_time(self._clock.now()) for trial in self.active)

    def submit(self, record: TrialRecord, *, adopt: bool = False) -> None:
        """Its manifest and its record are stored before anything is created."""
        store = self._store
        deadline = cluster_deadline(store.facts.plan, self.spent(), self._longest_start)
        record, run = TrialBuilder(store.name, store.facts).run_of(record, store.folder, deadline)
        store.write_manifest(record.number, MANIFEST_FILE, run.workload.manifest)
        store.save(record)
        trial = self.live[run.job] = LiveTrial(store.facts, record, run, deadline, self._clock.now())
        if adopt:
            trial.released = -math.inf
        self._share_reference()
        (self._backend.adopt if adopt else self._backend.start)(run, self._emit)
        self._observer.trial_changed(trial)

    def submit_point(self, trial: optuna.Trial, goal: Goal) -> None:
        """A point of which no job can be made fails at once."""
        store = self._store
        try:
            if store.facts.plan.open_ended:
                builder = TrialBuilder(store.name, store.facts)
                job, source = builder.tuned(trial.params), store.facts.source.manifest
                job = self._hooks.job_for(trial, job, builder.name(trial.number), source)
                store.write_manifest(trial.number, CONVERTED_FILE, job.manifest)
            self.submit(TrialRecord(trial.number, Order("search", trial.params, goal=goal)))
        except (HookError, InputError) as error:
            ruling = Ruling("failed", "rejected", str(error))
            record = TrialRecord(trial.number, Order("search", trial.params), ruling=ruling)
            store.finalize(record)
            self.finished.append(record)
            self._observer.trial_finished(record)

    def handle(self, event: Event, *, may_retry: bool) -> None:
        if isinstance(event, events.Broken):
            with storage_errors(self._store.folder):  # a log that the disk had no room for
                raise event.error
        trial = self.live.get(event.job)
        if trial is None or trial.leaving != isinstance(event, events.Gone):
            return
        match event:
            case _ if isinstance(event, events.Timed) and trial.add(event):
                self.review(trial, at=event.at)
            case events.Held() if failure := trial.held.add(event):
                self.review(trial, trial.stopped_by(failure), at=event.at)
            case events.Placed():
                self._on_placed(trial, event)
            case events.Inspected():
                self._on_inspected(trial, event.inspection)
            case events.Trained(seen=Draws()):
                trial.note(draws=event.seen)
            case events.Trained():
                trial.note(updates=[*trial.record.measured.updates, event.seen])
            case events.ProbeFailed():
                self._warn_once(
                    event.message, f"The probe met an error, and may miss some figures: {event.message}"
                )
            case events.Waiting() if event != trial.waiting:
                trial.note_waiting(event, self._clock.now())
                self._observer.trial_changed(trial)
            case events.Started():
                self._on_started(trial, event)
            case events.Resumed() if self._hide_checkpoint(trial, event.line):
                pass
            case events.Resumed() if not trial.record.measured.resumed:
                trial.note(resumed=True)
                self._observer.warning(
                    f"Trial {trial.record.number} resumed from a checkpoint, so it does not compare with a "
                    f"fresh run. Hide the checkpoint with --scratch PATH. The log says: {event.line}"
                )
            case events.FileUsed(how="created") if len(trial.created) < places.MOST_CREATED:
                trial.created[event.path] = None
            case events.FileUsed(how="restored"):
                self._hide_checkpoint(trial, event.path)
            case events.Ended():
                self._on_ended(trial, event)
            case events.Gone():
                self._on_gone(trial, event, may_retry)

    def review(self, trial: LiveTrial, ending: Ruling | None = None, at: float | None = None) -> None:
        """The one place where a trial is ended. `at` is the second of its run that an event is of."""
        runs, ran = self.runs, trial.run_time(self._clock.now())
        at = ran if at is None else at
        trial.ending = trial.ending or ending
        if trial.started is None and trial.ending is None:
            why = trial.waiting or events.Waiting(trial.run.job, "No pod started.")
            words = f"It did not start within {format_duration(runs.plan.start_timeout)}. {why.message}"
            trial.ending = Ruling("failed", why.reason, words)
        record, moment = replace(trial.record, measured=trial.measured(at, ran)), trial.moment(at)
        ruling = stopping.decide(runs, record, moment)
        if ruling and record.goes_on and ruling.reason in CUT_OFF and moment.knows_speed:
            # Its window still counts, and only the long run is owed.
            order = replace(record.order, repeats=None, goal=Goal())
            record, ruling = replace(record, order=order), stopping.COMPLETE
            record = replace(record, measured=replace(record.measured, lasting=None))
        if ruling and not (trial.ending is None and self._goes_on(trial, replace(record, ruling=ruling))):
            self._end(trial, replace(record, ruling=ruling))
            return
        record = replace(record, order=trial.record.order)
        assert trial.started is not None
        if moment.knows_speed and record.is_first_baseline and "guards" not in self._told:
            self._told.add("guards")
            if awaited := reach.awaited(runs, record, moment.window_steps):
                self._observer.finding(wording.still_awaited(runs.plan, awaited, record))
        due = stopping.deadline(runs, record, moment)[0]
        if max(at, ran) >= trial.notice_at:
            trial.notice_at = ran + max(NOTICE_EVERY, ran / 10)
            self._give_notice(trial, ran, due)
        trial.due = trial.started + min(due, trial.notice_at)

    def _give_notice(self, trial: LiveTrial, ran: float, due: float) -> None:
        self._observer.trial_goes_on(trial, ran)
        plan, reference = self.runs.plan, self.runs.reference
        usual_start = reference and (reference.measured.startup_seconds or reference.measured.seconds)
        needs_steps = plan.objective is None or plan.objective.reduce == "steady"
        is_late = ran >= 2 * (NOTICE_EVERY + (usual_start or 0.0))
        if not (needs_steps and is_late) or trial.speedometer.sees_progress:
            return
        limit = format_duration(min(due, plan.budget or due))
        advice = (
            f"It may still be starting. If no steps come, each trial is a whole run, of up to {limit}. "
            "To avoid that, stop now and have the job print a line such as 'step 10' as it trains, "
            "or shorten the job, or set --budget."
        )
        if reference:
            advice = (
                f"Its settings may start slowly, or hide its steps. If none come, it runs for up to "
                f"{limit} and gives no value. Lower --timeout-per-trial to spend less on such trials."
            )
        seen = f"Trial {trial.record.number} has shown no training progress in {format_duration(ran)}."
        self._warn_once("no progress", f"{seen} {advice}")

    def _warn_once(self, key: str, text: str) -> None:
        if key not in self._told:
            self._told.add(key)
            self._observer.warning(text)

    def _on_started(self, trial: LiveTrial, event: events.Started) -> None:
        now = self._clock.now()
        if math.isfinite(trial.released) and math.isfinite(trial.due):
            self._longest_start = max(self._longest_start, now - trial.released)
        trial.started, trial.waiting = now - event.seconds_ago + event.ended_seconds_ago, None
        trial.record = replace(trial.record, started_at=self._clock.wall() - event.seconds_ago)
        trial.notice_at = trial.run_time(now) + NOTICE_EVERY
        self._observer.trial_changed(trial)
        self.review(trial, at=0.0)

    def _on_placed(self, trial: LiveTrial, event: events.Placed) -> None:
        pod_set = event.replica.rpartition("-")[0]
        labels = {f"{pod_set} {label}": value for label, value in event.labels.items()}
        trial.note(machine=trial.record.measured.machine | labels)
        if trial.record.is_first_baseline:
            self._store.update(node_kinds=self._store.facts.node_kinds | {pod_set: event.labels})

    def _on_inspected(self, trial: LiveTrial, inspection: Inspection) -> None:
        models = {key: model for key, model in (("gpu", inspection.gpu), ("cpu", inspection.cpu)) if model}
        trial.note(machine=trial.record.measured.machine | models)
        trial.runs_torch |= bool(inspection.torch)
        facts = self._store.facts
        if trial.record.is_first_baseline:
            self._store.update(inspection=inspection)
            return
        ignored = knob_reach.ignored_knobs(facts.plan, trial.record.params, inspection, facts.inspection)
        trial.note(ignored_knobs=list(ignored))
        if ignored:
            self.review(trial, Ruling("failed", "bad-flag", " ".join(ignored.values())))
        elif knob_reach.repeats_data(inspection, facts.inspection):
            self.review(trial, Ruling("failed", "less-work", knob_reach.REPEATS_DATA))

    def _on_ended(self, trial: LiveTrial, event: events.Ended) -> None:
        plan, ending = self.runs.plan, None
        as_logged = event.failure
        event = replace(event, failure=trial.held.blame(event.failure, event.seconds))
        is_timeout = event.failure and event.failure.reason == "timeout"
        is_early = is_timeout and event.seconds < plan.timeout_per_trial
        # It was slow to start, or its limits have since grown. The cluster's stamps are whole seconds.
        if is_early and self._clock.now() - trial.released >= trial.cluster_deadline - 1:
            ending = stopping.OUT_OF_BUDGET if self.spent() >= (plan.budget or math.inf) else None
            self._longest_start = plan.start_timeout
            words = "The cluster ended it at its deadline, before its own time was up."
            event = replace(event, failure=Failure("evicted", words))
        again = None
        if event.failure and not ending:
            # A tracker's first requests are held just before any failure at the start, so files come first.
            may_be_files = event.failure.reason == "held-write" and not trial.knows_speed
            failure = as_logged if as_logged and may_be_files else event.failure
            job = trial.facts.source.workload()
            path = places.uncaught_write(job, failure, trial.created, trial.facts.written)
            again = self._learn_from(trial, failure, path)
            if path and not again and trial.knows_speed:
                self.review(trial, Ruling("failed", "read-only", event.failure.message), event.seconds)
                return
            again = again or retries.next_attempt(plan, trial.record, event.failure)
        if again is None:
            trial.note_exit(event, self._hooks)
            trial.ending = ending or trial.ending
            self.review(trial, at=event.seconds)
        else:
            self._run_again(trial, *again, event.seconds)

    def _learn_from(
        self, trial: LiveTrial, failure: Failure, path: str | None
    ) -> tuple[TrialRecord, str] | None:
        """Notes a write that could not be caught. Returns the next attempt, if that is worth a start."""
        facts, record = self._store.facts, trial.record
        if not path and trial.facts.hidden and failure.reason == "crashed" and record.is_first_baseline:
            self._store.update(hidden=None)
            why = "The baseline fails without the job's checkpoint, so it gets it."
            return record, f"{why} {failure.message}"
        is_new = path not in trial.facts.written and len(facts.written) < places.MOST_PLACES
        if not (path and is_new) or facts.site.backend == "local":
            return None
        self._store.update(written=(*facts.written, path))
        if trial.knows_speed and not (facts.plan.guards or record.order.goal.checkpoint):
            return None
        why = f"Trial {record.number} could not write {path}. It runs again with a copy of that folder."
        return record, why

    def _hide_checkpoint(self, trial: LiveTrial, text: str) -> bool:
        """Returns whether the trial, which has resumed from what `text` names, runs again without that."""
        facts = self._store.facts
        pattern = places.checkpoints_like(facts.source.workload(), text)
        has_probe = retries.carries_probe(facts.plan, trial.record)
        if not (pattern and has_probe) or facts.hidden is None or pattern in (trial.facts.hidden or ()):
            return False
        self._store.update(hidden=(*facts.hidden, pattern))
        why = f"Trial {trial.record.number} resumed from a checkpoint. It runs again without {pattern}."
        self._run_again(trial, trial.record, why, trial.run_time(self._clock.now()))
        return True

    def _run_again(self, trial: LiveTrial, record: TrialRecord, why: str, seconds: float) -> None:
        self._observer.warning(why)
        self._remove(trial, replace(record, measured=Measured(), lost_seconds=record.lost_seconds + seconds))

    def _runs_with(self, record: TrialRecord) -> Ranking:
        trials = [record if run.number == record.number else run for run in self._store.history]
        return Ranking(self._store.facts.plan, trials)

    def _goes_on(self, trial: LiveTrial, record: TrialRecord) -> bool:
        """Makes it the long run, if it is clearly the winner. `record` is as it would be stored."""
        if record.state != "complete" or not record.is_candidate or record.goes_on or len(self.live) > 1:
            return False
        budget = trial.measurements.ledger.budget(record.measured)
        record = replace(record, measured=replace(record.measured, budget=budget))
        runs = self._runs_with(record)
        goal = None if soundness.fault(runs, record) else self._long_run_for(runs, record)
        if goal:
            order = replace(record.order, repeats=record.number, goal=goal)
            trial.record = replace(trial.record, order=order)
            self._store.save(trial.record)
            self._observer.progress(
                f"Trial {record.number} is clearly the best. It goes on, to see if it lasts."
            )
        return goal is not None

    def _end(self, trial: LiveTrial, record: TrialRecord) -> None:
        before = self.runs
        if record.state == "complete":
            self._take_facts_from(trial)
            runs = self._runs_with(record)
            failure = soundness.fault(runs, record) or rulings.trial_fault(runs, record)
            passed = replace(record.ruling, message=record.message or _overruled(record))
            record = replace(record, ruling=Ruling.of(failure) if failure else passed)
            if passed.hint and not failure:
                self._warn_once(
                    passed.hint, f"Trial {record.number} keeps its speed. {passed.message} {passed.hint}"
                )
        curve = trial.speedometer.curve(self._store.facts.plan.objective, trial.score)
        budget = trial.measurements.ledger.budget(record.measured)
        record = replace(record, measured=replace(record.measured, curve=curve, budget=budget))
        self._remove(trial, record)
        self.finished.append(record)
        self._share_reference()
        self._observer.trial_finished(record)
        if record.is_first_baseline and record.state == "complete":
            self._store.update(gpu_peak=record.measured.gauges.get("peak_gpu_memory"))
            for text in wording.after_baseline(self.runs, record):
                self._observer.finding(text)
        for old, new in zip(before.judged, self.runs.judged, strict=True):
            if old.state == "complete" and new.reason == "guard":
                self._observer.finding(f"So trial {new.number} does not count. {new.message}")
        for other in self.active:  # there may be a new run to beat
            if other.started is not None:
                other.due = self._clock.now()

    def _take_facts_from(self, trial: LiveTrial) -> None:
        """The first run with a value shows what is measured, on which pod, and whether the probe can stay."""
        store, score = self._store, trial.score
        plan = store.facts.plan
        assert score is not None
        if plan.objective is None or (plan.objective.may_be_pace and plan.objective != score.objective):
            store.set_direction(score.objective.direction)
            store.update(plan=replace(plan, objective=score.objective))
            self._observer.objective_chosen(score.objective)
        if store.facts.series is None and score.replica:
            store.update(series=SeriesChoice(score.replica, len(trial.logs())))
        if plan.probe and not retries.carries_probe(plan, trial.record):
            store.update(plan=replace(store.facts.plan, probe=False), inspection=None)

    def _share_reference(self) -> None:
        """Tell the running trials which run gives the objective its scale."""
        plan, run = self.runs.plan, self.runs.reference
        for trial in self.active:
            if run and run.value is not None and trial.speedometer.reference is None:
                trial.speedometer.reference = run.measured
                trial.speedometer.may_resize = may_resize_steps(plan, trial.record.params, run.params)

    def _remove(self, trial: LiveTrial, record: TrialRecord) -> None:
        """Its result is stored first."""
        self._store.save(record)
        trial.record, trial.leaving = record, True
        self._backend.stop(trial.run.job)

    def _on_gone(self, trial: LiveTrial, event: events.Gone, may_retry: bool) -> None:
        del self.live[event.job]
        record = trial.record
        if record.state == "running" and may_retry:
            self._store.set_logs_aside(record)
            self.submit(replace(record, attempt=record.attempt + 1, job=""))
            return
        if record.state == "running":
            record = replace(record, ruling=stopping.INTERRUPTED)
        if event.peak_memory:
            gauges = {"peak_memory": float(event.peak_memory)} | record.measured.gauges
            record = replace(record, measured=replace(record.measured, gauges=gauges))
        self._store.finalize(record)


def _overruled(record: TrialRecord) -> str:
    printed = record.measured.printed
    if printed is None or printed == record.measured.value:
        return ""
    return f"It printed {printed:.4g}. This is its speed by the clock, for the baseline's work."
