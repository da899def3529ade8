"""What happens to running trials as time passes with no event: notices, and the end at a deadline."""

from __future__ import annotations

import math

from kubectl_zentune.measurement import soundness
from kubectl_zentune.model.events import Failure, Waiting
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.trials import early_stopping, judging, notices
from kubectl_zentune.study.trials.observer import LiveTrial, Observer
from kubectl_zentune.study.trials.running import RunningTrials

_INSTANT = 1e-3


class TimeLimits:
    def __init__(self, store: StudyStore, trials: RunningTrials, clock: Clock, observer: Observer) -> None:
        self._store = store
        self._trials = trials
        self._clock = clock
        self._observer = observer
        self._told_no_progress = False

    def time_to_notice(self) -> float:
        now = self._clock.now()
        started = (trial for trial in self._trials.active if trial.started is not None)
        return min((trial.notice_at - trial.run_time(now) for trial in started), default=math.inf)

    def give_notices(self, now: float) -> None:
        for trial in self._trials.active:
            ran = trial.run_time(now)
            if trial.started is None or ran < trial.notice_at:
                continue
            trial.notice_at = notices.next_notice(ran)
            self._observer.trial_goes_on(trial, ran)
            warning = notices.no_progress(self._store.facts.plan, trial, ran)
            if warning and not self._told_no_progress:
                self._told_no_progress = True
                self._observer.warning(warning)
            if notices.is_hopeless(self._store.facts.plan, trial, ran):
                self._give_up(trial, ran)

    def _give_up(self, trial: LiveTrial, ran: float) -> None:
        self._trials.note_score(trial, None, None)
        failure = soundness.stopped_learning(trial.record, trial.reference)
        words = f"After {format_duration(ran)}, neither the probe nor the log shows it taking any steps."
        failure = failure or Failure("no-metric", words)
        self._trials.end(trial, "failed", failure.reason, failure.message)

    def deadline(self, trial: LiveTrial) -> float:
        if trial.started is None:
            return trial.start_deadline
        limits = (
            self._store.facts.plan.timeout_per_trial,
            self._trials.cutoffs.most_seconds(trial.record),
            judging.long_run_deadline(trial),
        )
        return trial.started + min(limits)

    def expire(self, trial: LiveTrial) -> None:
        """End a trial whose deadline has passed."""
        plan, ran = self._store.facts.plan, trial.run_time(self._clock.now())
        if trial.started is None:
            why = trial.waiting or Waiting(trial.run.job, "No pod started.")
            message = f"It did not start within {format_duration(plan.start_timeout)}. {why.message}"
            self._trials.end(trial, "failed", why.reason, message)
        elif trial.first_score:
            judging.note_lasting(trial, stalled_until=ran)
            self._trials.complete(trial, trial.first_score)
        elif trial.record.role == "search" and ran >= self._trials.cutoffs.too_slow - _INSTANT:
            words = f"Still running after {format_duration(ran)}, which is slower than --max-slowdown allows."
            self._trials.end(trial, "failed", "guard", words)
        elif self._trials.cutoffs.most_seconds(trial.record) < plan.timeout_per_trial:
            trial.record.estimate = early_stopping.capped_estimate(plan, self._store.history, ran)
            self._trials.end(trial, "stopped", "slower", f"Still running after {format_duration(ran)}.")
        else:
            limit = format_duration(plan.timeout_per_trial)
            self._trials.end(
                trial, "failed", "timeout", f"Still running after {limit}, the limit for a trial."
            )
