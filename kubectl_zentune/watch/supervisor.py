"""Starts studies and acts on their reports, on the scheduler's thread."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_zentune.model.text import counted, format_params
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.watch import messages
from kubectl_zentune.watch.job_tracker import JobTracker
from kubectl_zentune.watch.queue.study_queue import Entry, StudyQueue
from kubectl_zentune.watch.state import JobRecord, WatchState
from kubectl_zentune.watch.status import Listener, relative_error

if TYPE_CHECKING:
    from kubectl_zentune.watch.study_thread import StudyRun

MOST_ATTEMPTS = 3  # where the cluster answers, but with an error

MakeRun = Callable[[JobRecord, Callable[[messages.Report], None]], "StudyRun"]


class Supervisor:
    def __init__(
        self,
        state: WatchState,
        queue: StudyQueue,
        tracker: JobTracker,
        listener: Listener,
        post: Callable[[Callable[[], None]], None],
    ) -> None:
        self._state, self._queue, self._tracker, self._listener = state, queue, tracker, listener
        self._post = post

    def start(self, entry: Entry, make_run: MakeRun) -> None:
        entry.note = ""
        entry.run = make_run(entry.record, lambda report: self._post(partial(self._hear, entry, report)))
        self._queue.running[entry.record.uid] = entry
        entry.run.thread.start()

    def _hear(self, entry: Entry, report: messages.Report) -> None:
        record = entry.record
        match report:
            case messages.Placed(folder):
                assert entry.run
                record.status, record.study = "running", folder
                self._state.put(record)
                self._state.commit()
                entry.run.folder_is_stored()
            case messages.Begun():
                self._begun(entry, report)
            case messages.TrialWaits(note, began):
                if note and note != entry.note:
                    self._listener.event("waits", record.label, note)
                entry.note, entry.trial_began = note, began
            case messages.TrialEnded():
                self._trial_ended(entry, report)
            case messages.Warned(text):
                self._listener.event("warning", record.label, text)
            case messages.Noted(text):
                self._listener.event("history", record.label, text)
            case messages.Over():
                self._over(entry, report)

    def _begun(self, entry: Entry, report: messages.Begun) -> None:
        entry.study_id, entry.size = report.study_id, report.size
        entry.trials_done, entry.trials_left = report.trials_done, report.trials_left
        seconds, record = self._queue.seconds_left(entry), entry.record
        entry.promise = None
        self._note_promise(entry)
        text = f"Study {Path(record.study).name}: at most {counted(report.trials_left, 'run')}"
        word = "resumed" if report.resumed else "started"
        times = f"about {format_duration(seconds)}"
        if self._queue.waiting:
            times += f"; with the queue, about {format_duration(self._queue.seconds_to_finish())}"
        self._listener.event(word, record.label, f"{text}, {times}.")
        if not report.resumed:
            self._tracker.begin(record, f"{text} of copies of this job. The job itself is not changed.")

    def _trial_ended(self, entry: Entry, report: messages.TrialEnded) -> None:
        trial, summary, queue = report.trial, self._tracker.summary, self._queue
        summary.add_trial(trial)
        if trial.state == "complete":
            if queue.is_informed(entry):
                summary.trial_errors.append(relative_error(queue.trial_seconds(entry), report.seconds))
            self._state.put_correction(entry.size.group, queue.learn(entry, report.seconds))
        entry.trials_done, entry.trials_left = report.trials_done, report.trials_left
        entry.note, entry.trial_began = "", None
        self._note_promise(entry)
        result = (
            f"gave {trial.shown_value}" if trial.state == "complete" else f"{trial.state} ({trial.reason})"
        )
        settings = format_params(trial.params) or "the job unchanged"
        left = f"about {format_duration(queue.seconds_left(entry))} left"
        self._listener.event("trial", entry.record.label, f"{trial.number} {result} with {settings}; {left}.")

    def _note_promise(self, entry: Entry) -> None:
        if entry.promise is None and entry.trials_left and self._queue.is_informed(entry):
            entry.promise = (time.monotonic(), self._queue.seconds_left(entry))

    def _over(self, entry: Entry, over: messages.Over) -> None:
        record, tracker = entry.record, self._tracker
        del self._queue.running[record.uid]
        entry.run, entry.note, entry.trial_began = None, "", None
        entry.attempts += over.counts_as_attempt
        if over.ending == "paused":
            self._queue.waiting[record.uid] = entry
        elif over.may_pass and entry.attempts < MOST_ATTEMPTS:
            entry.deferred = True
            self._queue.waiting[record.uid] = entry
            self._listener.event("waits", record.label, f"It will be tried again. {over.message}")
        elif over.ending == "dropped":
            tracker.drop(record, over.message)
        elif over.ending == "suspended":
            record.study, record.version = "", ""
            tracker.suspend(record)
        else:
            if over.ending == "skipped":
                record.study = ""
            record.study = over.reused or record.study
            if over.ending == "finished" and entry.promise:
                began, seconds = entry.promise
                tracker.summary.study_errors.append(relative_error(seconds, time.monotonic() - began))
            tracker.settle(record, over.ending, over.message, over.verdict)
        tracker.catch_up(record.uid)
