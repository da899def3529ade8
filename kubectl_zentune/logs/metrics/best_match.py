"""Decide which of a log's candidate readings belong to a metric's series."""

from __future__ import annotations

from kubectl_zentune.logs.metrics.fields import Fit
from kubectl_zentune.logs.template import Bar
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.metric import meaning_of

_HELD = 10_000  # a few megabytes
_HELD_SPEEDS = 3  # a speed is needed while the trial runs, and its first readings are warm-up anyway
_MAX_NAMES = 5000  # a log that has more makes its names of ids


class BestMatches:
    """Passes on exact readings at once. Looser ones may wait, in case a better fit follows."""

    def __init__(self) -> None:
        self.trusted: dict[str, Fit] = {}  # readings of this fit need not be offered
        self._series: dict[str, tuple[Fit, list[Reading]]] = {}

    def offer(self, reading: Reading, fit: Fit, *, may_wait: bool) -> list[Reading]:
        name = reading.name
        best, held = self._series.get(name, (fit, []))
        if fit > best or (name not in self._series and len(self._series) >= _MAX_NAMES):
            return []
        if fit < best:
            held = []
            self.trusted.pop(name, None)
        held.append(reading)
        most_held = _HELD_SPEEDS if meaning_of(name).is_running_speed and fit is not Fit.EVALUATION else _HELD
        if fit is Fit.EXACT or not may_wait or len(held) > most_held:
            self.trusted[name] = fit
        is_trusted = name in self.trusted
        self._series[name] = (fit, [] if is_trusted else held)
        return held if is_trusted else []

    def release(self) -> list[Reading]:
        return [reading for _, held in self._series.values() for reading in held]


class TrainingBar:
    """Tells the training bar from others that have no title, such as Hugging Face's evaluation bar."""

    def __init__(self) -> None:
        self.training_is_over = False
        self.total: bytes | None = None
        self._nested = False

    def takes_over(self, bar: Bar, line: bytes) -> bool:
        """For a bar with another total than the training's."""
        is_next = bar.nested == self._nested and not self.training_is_over
        if self.total is None or is_next or (bar.nested and bar.says_training):
            self.total, self._nested = line[bar.total], bar.nested
        return line[bar.total] == self.total
