"""One number of a log: whether it behaves as a counter, and its sum over its epochs."""

from collections import deque
from typing import NamedTuple

from kubectl_zentune.logs.counters.line_forms import Candidate, Form

# A number earns points as it moves.
_SAME_STRIDE, _LIKE_STRIDE, _STRAY, _FALL = 2, 1, -1, -2
_POINTS_OF_A_COUNT = 3  # three lines in exact strides, or four in like ones
_POINTS_OF_ANY_NUMBER = 7  # five lines, since any length or score may rise a few times
_ALIKE = 2  # a program that prints by the clock has strides within this factor of each other
_CLOCK_ERROR = 1.5  # seconds, of a time that is printed whole and comes a little late


class Count(NamedTuple):
    """What one line says."""

    number: float
    total: float | None
    epoch: float | None
    at: float


class Counter:
    def __init__(self, candidate: Candidate, first: Count) -> None:
        self.name = ""  # given when it first leads
        self.form, self.label = candidate.form, candidate.label
        self.is_training, self.may_train = candidate.is_training, candidate.may_train
        self.has_seen_loss = False  # since it last moved
        self.moves = self.restarts = self.points = 0
        self.first = self.last = first
        # Times and steps, for the moves that it made before it was known to be a counter.
        self.recent = deque([(first.at, first.number)], maxlen=_POINTS_OF_ANY_NUMBER + 1)
        self._before = 0.0  # the steps of its earlier epochs
        self._stride = 0.0
        self._spans_epochs = False

    @property
    def steps(self) -> float:
        return self._before + self.last.number

    @property
    def is_full(self) -> bool:
        return self.last.total is not None and self.last.number >= self.last.total

    @property
    def counts(self) -> bool:
        """A bar is a counter by its make, and a number that is called a step or an epoch need only rise."""
        if self.form in (Form.EPOCH, Form.STEP):
            return self.moves > 0
        if not (self.is_training or self.may_train):
            return False
        if self.form >= Form.COUNT:
            return self.form >= Form.BAR or self.points >= _POINTS_OF_A_COUNT
        drift = (self.steps - self.first.number) - (self.last.at - self.first.at)
        is_seconds = abs(drift) < _CLOCK_ERROR and not self.last.total
        return self.points >= _POINTS_OF_ANY_NUMBER and not is_seconds

    @property
    def standing(self) -> tuple[bool, Form]:
        return self.is_training, self.form

    def is_ended_by(self, new: Count, candidate: Candidate) -> bool:
        """Whether a line begins a new counter, and not the next epoch of this one."""
        if self.is_training:
            # A lone number, as in a dump of the settings, was no counter.
            return not self.moves and new.number < self.last.number and self.form >= Form.STEP
        return new.total != self.last.total or (candidate.is_training and self._has_restarted(new))

    def add(self, new: Count) -> bool:
        """Returns whether it has moved."""
        last, steps, stride = self.last, self.steps, new.number - self.last.number
        epochs = 0 if new.epoch is None or last.epoch is None else int(new.epoch) - int(last.epoch)
        if epochs < 0:
            return False
        if self._has_restarted(new, epochs):
            self._before += last.total or last.number + max((self._stride or 1) - new.number, 0)
            self.restarts += 1
            self.points += 0 if epochs else _FALL
        elif stride > 0:
            if stride == self._stride:
                self.points += _SAME_STRIDE
            elif not epochs and 1 / _ALIKE <= stride / (self._stride or stride) <= _ALIKE:
                self.points += _LIKE_STRIDE
            self._stride = stride
            self._spans_epochs |= None not in (new.epoch, last.epoch) and new.epoch != last.epoch
            self.is_training |= self.has_seen_loss
        else:
            self.points += _STRAY if stride else 0
            return False
        self.last, self.has_seen_loss = new, False
        if self.steps > steps:
            self.moves += 1
            self.recent.append((new.at, self.steps))
        return self.steps > steps

    def _has_restarted(self, new: Count, epochs: int = 0) -> bool:
        last = self.last.number
        if epochs:
            is_only_line = new.number == last and self.form is Form.STEP and not self._spans_epochs
            return new.number < last or is_only_line
        return new.number <= last / 2 and new.number < last  # one that is less behind is another rank's

    def counts_an_epoch(self, *, log_has_epochs: bool) -> bool:
        """Whether its total is an epoch's, and not the whole run's."""
        has_epoch = self.last.epoch is not None and self.last.epoch.is_integer()
        return bool(self.restarts) or (not self._spans_epochs and (has_epoch or log_has_epochs))
