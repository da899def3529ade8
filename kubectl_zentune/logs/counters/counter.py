"""One counter of a log, added up over its epochs."""

from __future__ import annotations

from typing import NamedTuple


class Count(NamedTuple):
    """What one line says."""

    number: float
    total: float | None
    epoch: float | None


class Counter:
    def __init__(self, name: str, first: Count, *, is_training: bool) -> None:
        self.name = name
        self.is_training = is_training
        self.has_seen_loss = False  # since it last moved
        self.moves = 0
        self.restarts = 0
        self.last = first
        self._before = 0.0  # the steps of its earlier epochs
        self._stride = 1.0
        self._spans_epochs = False

    @property
    def steps(self) -> float:
        return self._before + self.last.number

    @property
    def is_full(self) -> bool:
        return self.last.total is not None and self.last.number >= self.last.total

    def has_restarted(self, new: Count) -> bool:
        """A count that is only a little behind is another rank's."""
        last = self.last
        if new.epoch is not None and last.epoch is not None and new.epoch > last.epoch:
            is_whole = new.epoch.is_integer() and last.epoch.is_integer()
            return new.number < last.number or (
                is_whole and new.number == last.number and not self._spans_epochs
            )
        return new.number <= last.number / 2 and new.number < last.number

    def add(self, new: Count) -> bool:
        """Returns whether it has moved."""
        last, steps = self.last, self.steps
        if new.epoch is not None and last.epoch is not None and new.epoch < last.epoch:
            return False
        if self.has_restarted(new):
            self._before += last.total or last.number + max(self._stride - new.number, 0)
            self.restarts += 1
        elif new.number > last.number:
            self._stride = new.number - last.number
            self._spans_epochs |= None not in (new.epoch, last.epoch) and new.epoch != last.epoch
            self.is_training |= self.has_seen_loss
        else:
            return False
        self.last, self.has_seen_loss = new, False
        self.moves += self.steps > steps
        return self.steps > steps

    def counts_an_epoch(self, *, log_has_epochs: bool) -> bool:
        """Whether its total is an epoch's, and not the whole run's."""
        if self.restarts:
            return True
        has_epoch = self.last.epoch is not None and self.last.epoch.is_integer()
        return not self._spans_epochs and (has_epoch or log_has_epochs)
