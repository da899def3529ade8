"""From one pod's lines to progress, milestones and counts of skipped steps."""

import math
from dataclasses import replace
from typing import Literal

from kubectl_zentune.logs.counters.counter import Count, Counter
from kubectl_zentune.logs.counters.line_forms import Candidate, Form, LineForm, Sign
from kubectl_zentune.logs.numbers import bar_seconds, grouped
from kubectl_zentune.model.events import Milestone, Progress, Reading, Sample, Timed

_SAME_STEP = 0.05  # seconds within which several ranks report one skipped step
_SILENCE = 20.0  # seconds; a leader may be unheard for less while the job evaluates
_MOVES_TO_TAKE_OVER = 5  # from one that has ended; a summary after it has fewer
_FINER = 2  # times the leader's points, so that two counters that move together do not take turns
_MOST_COUNTERS = 256  # numbers that are watched at once


class CounterReader:
    def __init__(self, job: str, replica: str) -> None:
        self._job, self._replica = job, replica
        self._counters: dict[tuple[Form, str, str], Counter] = {}
        self._names: list[str] = []
        self._leader: Counter | None = None
        self._heard_at = 0.0
        self._moves_unled = 0
        self._rank: bytes | None = None
        self._epochs: float | None = None
        self._passing: set[Literal["evaluation", "checkpoint", "epoch"]] = set()  # until training goes on
        self._told: set[str] = set()
        self._skipped: dict[Sign, int] = {}
        self._last_skip = (-math.inf, 0.0)  # its time and step
        self._events: list[Timed] = []
        self._moves: list[tuple[Progress, float | None]] = []

    def take(self) -> list[Timed]:
        """What the lines of one chunk have shown."""
        events, self._events, self._moves = [*self._events, *_timed(self._moves)], [], []
        return events

    def see(self, line: bytes, form: LineForm, at: float) -> None:
        if form.sign:
            self._on_sign(form.sign, at)
        for each in self._counters.values() if form.has_loss else ():
            each.has_seen_loss = True
        if form.epoch and form.epoch.total:
            self._epochs = grouped(line[form.epoch.total])
        if form.rank and form.counters:
            self._rank = self._rank or line[form.rank]
            if line[form.rank] != self._rank:
                return
        epoch = grouped(line[form.epoch.number]) if form.epoch else None
        moved = list(filter(None, (self._count(line, each, epoch, at) for each in form.counters)))
        # Of equals, one with a total is better, and then the first in the line.
        best = max(moved, key=lambda each: (each.standing, each.points, bool(each.last.total)), default=None)
        if best and best is not self._leader and self._takes_over(best, at):
            self._lead(best, at)
        if self._leader and self._leader in moved and self._leader.steps > 0:
            clock = bar_seconds(line[form.bar_clock]) if form.bar_clock else None
            self._moves.append((self._progress(self._leader, at), clock))
            self.tell_milestones(at)

    def tell_milestones(self, at: float) -> None:
        kinds, self._passing = sorted(self._passing - self._told), set()
        self._told.update(kinds)
        self._events += [Milestone(self._job, self._replica, at, kind, is_printed=True) for kind in kinds]

    def _on_sign(self, sign: Sign, at: float) -> None:
        steps = self._leader.steps if self._leader else 0.0
        if sign in ("evaluation", "checkpoint"):
            if self._leader and self._leader.moves:
                self._passing.add(sign)
        elif at - self._last_skip[0] >= _SAME_STEP or steps != self._last_skip[1]:
            self._last_skip = (at, steps)
            self._skipped[sign] = self._skipped.get(sign, 0) + 1
            self._events.append(Sample(self._job, self._replica, at, Reading(sign, self._skipped[sign])))

    def _count(self, line: bytes, candidate: Candidate, epoch: float | None, at: float) -> Counter | None:
        """The candidate's counter, if it has moved and behaves as one."""
        total = grouped(line[candidate.total]) or None if candidate.total else None
        is_epoch = candidate.form is Form.EPOCH
        new = Count(grouped(line[candidate.number]), total, None if is_epoch else epoch, at)
        key = (candidate.form, candidate.label, candidate.beside)
        counter = self._counters.get(key)
        if counter and counter.is_training and not candidate.is_training and total != counter.last.total:
            return None  # some other bar, between the training's
        if counter is None or counter.is_ended_by(new, candidate):
            if counter is self._leader:
                self._leader = None
            if len(self._counters) >= _MOST_COUNTERS:
                del self._counters[min(self._counters, key=lambda each: self._counters[each].moves)]
            counter = self._counters[key] = Counter(candidate, new)
            return counter if counter.counts else None
        restarts = counter.restarts
        counter.is_training |= candidate.is_training
        has_moved = counter.add(new)
        if counter is self._leader:
            self._heard_at, self._moves_unled = at, 0
            if counter.restarts > restarts and counter.is_training:
                self._passing.add("epoch")
        return counter if has_moved and counter.counts else None

    def _takes_over(self, own: Counter, at: float) -> bool:
        """The finest counter of training leads, for as long as it goes on."""
        leader = self._leader
        if leader is None or not leader.counts:
            return True
        self._moves_unled += own.is_training or not leader.is_training
        has_ended = leader.is_full or not leader.moves or at - self._heard_at > _SILENCE
        if has_ended and self._moves_unled >= _MOVES_TO_TAKE_OVER:
            return True
        if own.standing == leader.standing:
            return own.points > _FINER * max(leader.points, 1)
        # A count of rare events, such as skipped steps, is no finer than the epoch's fraction.
        is_rare = leader.form is Form.EPOCH and own.form < Form.STEP and own.moves < leader.moves
        return own.standing > leader.standing and own.moves > 0 and not is_rare

    def _lead(self, counter: Counter, at: float) -> None:
        if not counter.name:
            # Runs are compared by the first word, which stored studies hold too.
            form = "count" if Form.BARE <= counter.form <= Form.COUNT else counter.form.name.lower()
            self._names.append(f"{form} {counter.label}".rstrip())
            counter.name = f"{self._names[-1]} {self._names.count(self._names[-1])}"
        self._leader, self._heard_at, self._moves_unled = counter, at, 0
        self._events = self.take()
        earlier = [(then, steps) for then, steps in counter.recent if then < at and steps > 0]
        self._events += [replace(self._progress(counter, then), steps=steps) for then, steps in earlier]

    def _progress(self, counter: Counter, at: float) -> Progress:
        total, epoch_steps, epochs = counter.last.total, None, self._epochs
        outer = self._counters.get((Form.BAR, "", ""))
        if counter.form is Form.NESTED_BAR and outer:
            epochs = outer.last.total
        if counter.form is Form.EPOCH:
            epoch_steps = 1.0
        elif total and counter.counts_an_epoch(log_has_epochs=epochs is not None):
            total, epoch_steps = epochs and epochs * total, total
        return Progress(
            self._job,
            self._replica,
            at,
            "counter",
            counter.steps,
            total_steps=total if total and total >= counter.steps else None,
            epoch_steps=epoch_steps,
            counter=counter.name,
            is_training=counter.is_training,
        )


def _timed(moves: list[tuple[Progress, float | None]]) -> list[Progress]:
    """One chunk has one time. But a bar that was held back for want of a newline has a clock of its own."""
    if not moves:
        return []
    last, now = moves[-1]
    timed = [last]
    for (_, then), (progress, clock) in zip(moves[-2::-1], moves[:0:-1], strict=True):
        if now is None or then is None or clock is None or then > clock:
            break
        if then < clock < now - 1:  # the first redraw of that second
            timed.append(replace(progress, at=last.at - (now + 0.5 - clock)))
    return timed[::-1]
