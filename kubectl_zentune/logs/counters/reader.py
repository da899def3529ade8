"""From one pod's log to progress, milestones and counts of skipped steps."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

from kubectl_zentune.logs.counters.counter import Count, Counter
from kubectl_zentune.logs.counters.line_forms import CounterPlaces, Form, LineForm, Sign, line_form
from kubectl_zentune.logs.lines import LineBlocks
from kubectl_zentune.logs.metrics.line_cache import bar_seconds
from kubectl_zentune.logs.metrics.line_context import without_digits_and_ids
from kubectl_zentune.model.events import Milestone, Progress, Reading, Sample, Timed

# A counter's latest line says all that the earlier ones do, so of a flood only each chunk's end is read.
_LINES_AT_ONCE = 2000
_LINES_PER_SECOND = 300
_LEAST_LINES = 4
_LONGEST_LINE = 1024
_SAME_STEP = 0.05  # seconds within which several ranks report one skipped step
_MOVES_TO_TAKE_OVER = 5
_SILENCE = 20.0


class CounterReader:
    def __init__(self, job: str, replica: str) -> None:
        self._job, self._replica = job, replica
        self._blocks = LineBlocks()
        self._at: float | None = None
        self._allowance = float(_LINES_AT_ONCE)
        self._counters: dict[Form, Counter] = {}
        self._made = dict.fromkeys(Form, 0)
        self._leader: Form | None = None
        self._led_at = 0.0
        self._moves_unled = 0
        self._rank: bytes | None = None
        self._epochs: float | None = None
        self._passing: set[Literal["evaluation", "checkpoint", "epoch"]] = set()  # until training goes on
        self._told: set[str] = set()
        self._skipped: dict[Sign, int] = {}
        self._last_skip = (-math.inf, 0.0)  # its time and step

    def feed(self, chunk: bytes, at: float) -> list[Timed]:
        return self._read(b"".join(self._blocks.feed(chunk)), at)

    def close(self) -> list[Timed]:
        at = self._at or 0.0
        return [*self._read(self._blocks.close(), at), *self._passed(at)]

    def _read(self, block: bytes, at: float) -> list[Timed]:
        passed = 0.0 if self._at is None else max(at - self._at, 0.0)
        self._at = at
        self._allowance = min(self._allowance + _LINES_PER_SECOND * passed, _LINES_AT_ONCE)
        lines = block.splitlines()[-max(int(self._allowance), _LEAST_LINES) :]
        self._allowance = max(self._allowance - len(lines), 0.0)
        events: list[Timed] = []
        moves: list[tuple[Progress, float | None]] = []
        for whole in lines:
            line = whole[:_LONGEST_LINE]
            form = line_form(without_digits_and_ids(line))
            if form is None:
                continue
            if form.sign:
                events += self._on_sign(form.sign, at)
            if form.has_loss:
                for counter in self._counters.values():
                    counter.has_seen_loss = True
            if form.epochs:
                self._epochs = float(line[form.epochs])
            if (
                form.counter
                and self._is_own_rank(line, form)
                and self._on_count(line, form, form.counter, at)
            ):
                clock = form.counter.clock
                moves.append((self._progress(at), bar_seconds(line[clock]) if clock else None))
                events += self._passed(at)
        return [*events, *_timed(moves)]

    def _is_own_rank(self, line: bytes, form: LineForm) -> bool:
        if form.rank is None:
            return True
        self._rank = self._rank or line[form.rank]
        return line[form.rank] == self._rank

    def _on_sign(self, sign: Sign, at: float) -> list[Timed]:
        if sign in ("evaluation", "checkpoint"):
            if self._leader is not None and self._counters[self._leader].moves:
                self._passing.add(sign)
            return []
        steps = self._counters[self._leader].steps if self._leader is not None else 0.0
        if at - self._last_skip[0] < _SAME_STEP and steps == self._last_skip[1]:
            return []
        self._last_skip = (at, steps)
        self._skipped[sign] = self._skipped.get(sign, 0) + 1
        return [Sample(self._job, self._replica, at, Reading(sign, self._skipped[sign]))]

    def _passed(self, at: float) -> list[Timed]:
        kinds, self._passing = sorted(self._passing - self._told), set()
        self._told.update(kinds)
        return [Milestone(self._job, self._replica, at, kind) for kind in kinds]

    def _on_count(self, line: bytes, form: LineForm, places: CounterPlaces, at: float) -> bool:
        """Returns whether the training's counter has moved."""
        total = float(line[places.total]) if places.total else None
        epoch = float(line[form.epoch]) if form.epoch and places.form is not Form.EPOCH else None
        new = Count(float(line[places.number]), total or None, epoch)
        counter = self._counters.get(places.form)
        if counter and counter.is_training and not places.is_training and new.total != counter.last.total:
            return False  # some other bar, between the training's
        if counter is None or _is_another(counter, new, places):
            self._made[places.form] += 1
            name = f"{places.form.name.lower()} {self._made[places.form]}"
            counter = self._counters[places.form] = Counter(name, new, is_training=places.is_training)
        else:
            restarts = counter.restarts
            counter.is_training |= places.is_training
            has_moved = counter.add(new)
            if counter.restarts > restarts and counter.is_training and places.form is self._leader:
                self._passing.add("epoch")
            if not has_moved:
                return False
        if not (counter.is_training or places.is_untitled):
            return False
        return self._leads(places.form, at) and counter.steps > 0

    def _leads(self, form: Form, at: float) -> bool:
        """The finest counter of training leads, for as long as it goes on."""
        if self._leader not in (None, form):
            assert self._leader is not None
            own, leader = self._counters[form], self._counters[self._leader]
            self._moves_unled += own.is_training
            is_better = own.moves > 0 and (own.is_training, form) > (leader.is_training, self._leader)
            has_ended = leader.is_full or not leader.moves or at - self._led_at > _SILENCE
            if not is_better and not (has_ended and self._moves_unled >= _MOVES_TO_TAKE_OVER):
                return False
            if not leader.is_training and not leader.is_full and leader.has_seen_loss:
                return False  # this very line shows that bar to be the training's
        self._leader, self._led_at, self._moves_unled = form, at, 0
        return True

    def _progress(self, at: float) -> Progress:
        assert self._leader is not None
        counter, epochs = self._counters[self._leader], self._epochs
        total, epoch_steps = counter.last.total, None
        if self._leader is Form.NESTED_BAR and Form.BAR in self._counters:
            epochs = self._counters[Form.BAR].last.total
        if self._leader is Form.EPOCH:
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


def _is_another(counter: Counter, new: Count, places: CounterPlaces) -> bool:
    """Whether a line begins a new counter, and not the next epoch of this one."""
    if counter.is_training:
        # A lone number, as in a dump of the settings, was no counter.
        return not counter.moves and new.number < counter.last.number
    return new.total != counter.last.total or (places.is_training and counter.has_restarted(new))


def _timed(moves: list[tuple[Progress, float | None]]) -> list[Progress]:
    """One chunk has one time. But a bar that was held back for want of a newline has a clock of its own."""
    if not moves:
        return []
    last, now = moves[-1]
    timed = [last]
    if now is None:
        return timed
    later = now
    for (before, then), (progress, clock) in zip(moves[-2::-1], moves[:0:-1], strict=True):
        if then is None or clock is None or then > clock or before.counter != last.counter:
            break
        if then < clock < later - (later == now):  # the first redraw of that second
            timed.append(replace(progress, at=last.at - (now + 0.5 - clock)))
            later = clock
    return timed[::-1]
