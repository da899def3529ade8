"""Decide which of a log's candidate readings belong to a metric's series."""

from __future__ import annotations

from kubectl_zentune.logs.metrics.fields import Fit
from kubectl_zentune.logs.metrics.line_context import Bar
from kubectl_zentune.model.events import Reading

_HELD = 10_000
_HELD_SPEEDS = 3  # a speed is needed while the trial runs, and its first readings are warm-up anyway


class BestMatch:
    """Passes on exact readings at once. Looser ones wait, in case a better fit follows."""

    def __init__(self, is_speed: bool) -> None:
        self._is_speed = is_speed
        self._fit = Fit.EVALUATION
        self._held: list[Reading] = []
        self.trusted: Fit | None = None  # readings of this fit need not be offered

    def offer(self, reading: Reading, fit: Fit, out: list[Reading]) -> None:
        if fit is self.trusted:
            out.append(reading)
        elif fit <= self._fit:
            if fit < self._fit:
                self._fit, self._held, self.trusted = fit, [], None
            self._held.append(reading)
            most_held = _HELD_SPEEDS if self._is_speed and fit is not Fit.EVALUATION else _HELD
            if fit is Fit.EXACT or len(self._held) > most_held:
                self.trusted = fit
                self.release(out)

    def release(self, out: list[Reading]) -> None:
        out += self._held
        self._held = []


class TrainingBar:
    """Tells the training bar from others that have no title, such as Hugging Face's evaluation bar."""

    def __init__(self) -> None:
        self.training_is_over = False
        self.total: bytes | None = None
        self._nested = False

    def accepts(self, bar: Bar, total: bytes) -> bool:
        if bar.is_auxiliary:
            return False
        if total == self.total:
            return True
        takes_over = (bar.nested and bar.says_training) or (
            bar.nested == self._nested and not self.training_is_over
        )
        if self.total is None or takes_over:
            self.total, self._nested = total, bar.nested
        return total == self.total
