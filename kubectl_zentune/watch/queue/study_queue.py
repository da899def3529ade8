"""The studies that wait or run, with the estimate of each one's time."""

import heapq
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from kubectl_zentune.capacity.demand import Placement
from kubectl_zentune.watch.estimates import DEFAULT_GUESS, Correction, time_to_finish
from kubectl_zentune.watch.queue.ordering import Slots, Work
from kubectl_zentune.watch.rules.eligibility import StudySize
from kubectl_zentune.watch.state import JobRecord
from kubectl_zentune.watch.status import Overview, Row

UNKNOWN_SIZE = StudySize("", DEFAULT_GUESS, 1)  # of a study that is yet to be opened again
_WAITING_ROWS = 5
_LEAST_LEFT = 0.1  # of a trial that is overdue


@dataclass(slots=True)
class Entry:
    record: JobRecord
    size: StudySize
    study_id: str = ""
    attempts: int = 0
    deferred: bool = False  # until the next full re-check
    note: str = ""  # why it waits
    trials_done: int = 0
    trials_left: int | None = None  # None until the study tells
    trial_began: float | None = None
    own: Correction = field(default_factory=Correction)


class StudyQueue:
    def __init__(self, slots: Slots, corrections: dict[str, Correction]) -> None:
        self.slots = slots
        self.waiting: dict[str, Entry] = {}  # by UID
        self.running: dict[str, Entry] = {}
        self._corrections = corrections

    def _correction(self, entry: Entry) -> Correction:
        return entry.own if entry.own.trials else self._corrections.get(entry.size.group, entry.own)

    def trial_seconds(self, entry: Entry) -> float:
        return self._correction(entry).of(entry.size.guess)

    def is_informed(self, entry: Entry) -> bool:
        """Whether its estimate rests on something that ran, and not on the default guess alone."""
        return entry.size.has_run or self._correction(entry).trials > 0

    def learn(self, entry: Entry, seconds: float) -> Correction:
        """From a trial that finished normally. Returns its group's new correction."""
        size = entry.size
        entry.own = entry.own.after(size.guess, seconds)
        before = self._corrections.get(size.group, Correction())
        self._corrections[size.group] = before.after(size.guess, seconds)
        return self._corrections[size.group]

    def seconds_left(self, entry: Entry) -> float:
        each = self.trial_seconds(entry)
        trials = entry.size.trials if entry.trials_left is None else entry.trials_left
        elapsed = 0.0 if entry.trial_began is None else time.monotonic() - entry.trial_began
        spent = min(elapsed, each * (1 - _LEAST_LEFT))
        budget = entry.size.budget
        allowed = min(max(budget - entry.trials_done * each, each), budget) if budget else trials * each
        return max(min(trials * each, allowed) - spent, 0.0)

    def work(self, entry: Entry, placements: Sequence[Placement] = ()) -> Work:
        record, size = entry.record, entry.size
        measured = self._correction(entry).trials > 0
        # A study that had begun goes first: a trial of it may be running with nobody to follow it.
        queued_at = 0.0 if record.study else record.queued_at
        left = self.seconds_left(entry)
        return Work(
            record.uid, record.namespace, size.group, left, measured, queued_at, size.demand, placements
        )

    def overview(self, ended: int) -> Overview:
        oldest = heapq.nsmallest(
            _WAITING_ROWS, self.waiting.values(), key=lambda entry: entry.record.queued_at
        )
        rows = tuple(map(self._row, [*self.running.values(), *oldest]))
        return Overview(rows, len(self.running), len(self.waiting), ended, self.seconds_to_finish())

    def _row(self, entry: Entry) -> Row:
        state = "queued" if entry.record.uid in self.waiting else "waiting" if entry.note else "running"
        trials = entry.size.trials if entry.trials_left is None else entry.trials_done + entry.trials_left
        return Row(entry.record.label, state, entry.trials_done, trials, self.seconds_left(entry), entry.note)

    def seconds_to_finish(self) -> float:
        lengths: dict[str, tuple[list[float], list[float]]] = {}
        for side, entries in enumerate((self.running, self.waiting)):
            for entry in entries.values():
                lengths.setdefault(entry.record.namespace, ([], []))[side].append(self.seconds_left(entry))
        running, waiting = ([each for pair in lengths.values() for each in pair[side]] for side in (0, 1))
        at_once = self.slots.in_all
        if any(entry.note for entry in self.waiting.values()):  # the cluster is full, which is the limit
            at_once = max(len(running), 1)
        by_namespace = (time_to_finish(*pair, self.slots.per_namespace) for pair in lengths.values())
        return max([time_to_finish(running, waiting, at_once), *by_namespace])
