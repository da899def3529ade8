"""Acts on the course of one running study, on the watcher's thread."""

import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from kubectl_zentune.model.knob import format_params
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import counted, format_duration
from kubectl_zentune.watch.job_tracker import JobTracker
from kubectl_zentune.watch.queue.study_queue import Entry
from kubectl_zentune.watch.rules.eligibility import StudySize
from kubectl_zentune.watch.status import Listener, relative_error

MOST_ATTEMPTS = 3  # where the cluster answers, but with an error


@dataclass(frozen=True)
class Over:
    ending: Literal["finished", "failed", "skipped", "suspended", "dropped", "paused"]
    message: str = ""
    verdict: str = ""
    may_pass: bool = False  # it is worth trying again
    counts_as_attempt: bool = True  # if not, no number of tries makes it the job's fault
    reused: str = ""  # the folder of another job's study, whose result this one gets


class Supervisor:
    """The study's thread posts calls of its methods. `runs` are those done, and the most that are left."""

    def __init__(self, entry: Entry, tracker: JobTracker, listener: Listener) -> None:
        self.entry, self._tracker, self._queue, self._listener = entry, tracker, tracker.queue, listener
        self.folder_is_stored = threading.Event()
        self._promise: tuple[float, float] | None = None  # its first informed estimate: when, seconds left

    def say(self, word: str, text: str) -> None:
        self._listener.event(word, self.entry.record.label, text)

    def placed(self, folder: str) -> None:
        """The study is about to be made in this folder."""
        record = self.entry.record
        record.status, record.study = "running", folder
        self._tracker.state.put(record)
        self._tracker.state.commit()
        self.folder_is_stored.set()

    def trial_waits(self, note: str, began: float | None) -> None:
        """`note` is empty when nothing is in its way, and `began` is None while a queue holds it."""
        if note and note != self.entry.note:
            self.say("waits", note)
        self.entry.note, self.entry.trial_began = note, began

    def begun(self, study_id: str, size: StudySize, runs: tuple[int, int], *, resumed: bool) -> None:
        entry = self.entry
        entry.study_id, entry.size = study_id, size
        entry.trials_done, entry.trials_left = runs
        seconds, record = self._queue.seconds_left(entry), entry.record
        self._note_promise()
        text = f"Study {Path(record.study).name}: at most {counted(entry.trials_left, 'run')}"
        times = f"about {format_duration(seconds)}"
        if self._queue.waiting:
            times += f"; with the queue, about {format_duration(self._queue.seconds_to_finish())}"
        self.say("resumed" if resumed else "started", f"{text}, {times}.")
        if not resumed:
            message = f"{text} of copies of this job. The job itself is not changed."
            self._tracker.announcer.announce(replace(record, message=message))

    def trial_ended(self, trial: TrialRecord, seconds: float, runs: tuple[int, int]) -> None:
        """`seconds` count the start of its pods, but not its time in a queue."""
        entry, summary, queue = self.entry, self._tracker.summary, self._queue
        summary.add_trial(trial)
        if trial.state == "complete":
            if queue.is_informed(entry):
                summary.trial_errors.append(relative_error(queue.trial_seconds(entry), seconds))
            self._tracker.state.put_correction(entry.size.group, queue.learn(entry, seconds))
        entry.trials_done, entry.trials_left = runs
        entry.note, entry.trial_began = "", None
        self._note_promise()
        is_complete = trial.state == "complete"
        result = f"gave {trial.shown_value}" if is_complete else f"{trial.state} ({trial.reason})"
        settings = format_params(trial.params) or "the job unchanged"
        left = f"about {format_duration(queue.seconds_left(entry))} left"
        self.say("trial", f"{trial.number} {result} with {settings}; {left}.")

    def _note_promise(self) -> None:
        if self._promise is None and self.entry.trials_left and self._queue.is_informed(self.entry):
            self._promise = (time.monotonic(), self._queue.seconds_left(self.entry))

    def over(self, over: Over) -> None:
        entry, record, tracker = self.entry, self.entry.record, self._tracker
        del self._queue.running[record.uid]
        entry.note, entry.trial_began = "", None
        entry.attempts += over.counts_as_attempt
        if over.ending == "paused":
            self._queue.waiting[record.uid] = entry
        elif over.may_pass and entry.attempts < MOST_ATTEMPTS:
            entry.deferred = True
            self._queue.waiting[record.uid] = entry
            self.say("waits", f"It will be tried again. {over.message}")
        elif over.ending == "dropped":
            tracker.drop(record, over.message)
        elif over.ending == "suspended":
            record.study, record.version = "", ""
            tracker.suspend(record)
        else:
            if over.ending == "skipped":
                record.study = ""
            record.study = over.reused or record.study
            if over.ending == "finished" and self._promise:
                began, seconds = self._promise
                tracker.summary.study_errors.append(relative_error(seconds, time.monotonic() - began))
            tracker.settle(record, over.ending, over.message, over.verdict)
        tracker.catch_up(record.uid)
