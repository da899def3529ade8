"""What differs from rank to rank: the wait for data, the device's memory, and values that are not finite.

Every rank reads its gauges once a second. In a large job it reports them less often, unless it has news.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.loop import Listeners, loop

_READ_EVERY = 1.0  # seconds
_RECORDS_A_SECOND = 16  # from all ranks together, once a job has run for a while
_BACKOFF = 0.5  # until then, a rank's silence is this share of its time in training: a short trial hears it
_NOTABLE_STALL = 0.1  # of the time in training, so that ever fewer stalls are news
_NOTABLE_GROWTH = 1.01  # of a peak, which may be the last word before the device runs out of memory

# By topic. Each gets the optimizer that has just stepped, or None, and returns values by name.
readers: dict[str, Callable[[Any], dict[str, float]]] = {}
on_report = Listeners()  # for other records that every rank sends, which are then as few


class Gauges:
    def __init__(self) -> None:
        self._began = self._read_at = self._sent_at = -math.inf
        self._sent: dict[str, float] = {}

    def stepped(self, optimizer: Any) -> None:
        now = clock()
        if now < self._read_at + _READ_EVERY:
            return
        if self._began < 0:
            self._began = now
        # The trial may end soon after an evaluation or a save, and each rank's share of that is needed.
        has_stalled = now - self._read_at > max(2 * _READ_EVERY, _NOTABLE_STALL * (now - self._began))
        self._read_at = now
        values = _read(optimizer)
        silence = min(_BACKOFF * (now - self._began), loop.processes / _RECORDS_A_SECOND)
        is_due = loop.rank == 0 or has_stalled or now >= self._sent_at + silence or self._has_news(values)
        wait = loop.wait if loop.rank else None  # that of rank 0 is in its progress
        if is_due and channel.send_total("gauges", values=values, wait=wait):
            self._sent_at, self._sent = now, values
            on_report.tell()

    def _has_news(self, values: dict[str, float]) -> bool:
        if not all(map(math.isfinite, [*values.values(), *self._sent.values()])):
            return True  # the host counts them in a row, so it must hear of the next finite one too
        peaks = (name for name in values if name.startswith("peak_"))
        return any(values[name] > _NOTABLE_GROWTH * self._sent.get(name, 0.0) for name in peaks)


def _read(optimizer: Any) -> dict[str, float]:
    values: dict[str, float] = {}
    for reader in list(readers.values()):
        values.update(guarded(reader)(optimizer) or {})
    return values


def _finished() -> None:
    channel.send_total("gauges", values=_read(None), is_last=True)
    on_report.tell()


loop.on_step.add(Gauges().stepped)
loop.on_finish.add(_finished, first=True)  # reading may add to the totals that `progress` ends with
