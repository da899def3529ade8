"""A trial's run time, from the nodes' clocks alone, so that no skew, outage or restart of ours can bend it.

The API cuts a container's start and end to whole seconds. Log lines have exact times, and one that falls
in the same second as a stamp is the best sign of where in that second the event was.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

CLOCK_ERROR = 0.3  # the standard error of a moment of which only the second is known
_SLACK = 0.1  # between the runtime's stamp and the program's first or last line
_UNSEEN_RUN = 1 / 3  # the mean length of a run that starts and ends within one second


@dataclass
class RunInterval:
    """One container's run, in seconds since the epoch."""

    started: float  # a whole second
    first_line: float | None = None
    last_line: float | None = None

    def note_line(self, at: float) -> None:
        self.first_line = self.first_line or at
        self.last_line = max(self.last_line or at, at)

    def start(self) -> float:
        if self.first_line and self.first_line < self.started + 1 + _SLACK:
            return self.first_line
        return self.started + 0.5

    def end(self, finished: float) -> float:
        first, last = self.first_line, self.last_line
        if first and last and last > finished - _SLACK:
            # Lines that all came at the start do not show the end, only that it was later.
            return last if last - first > _SLACK / 2 else max(last, (last + finished + 1) / 2)
        return max(finished + 0.5, self.start() + _UNSEEN_RUN)


def training_start(spans: Iterable[RunInterval], before: float) -> float:
    """Replicas wait for each other, so training starts with the last one that was there by then."""
    known = list(spans)
    starts = [min(span.start(), before) for span in known if span.started <= before]
    return max(starts) if starts else min(span.start() for span in known)
