"""Which of the first rows that training draws it has drawn before, within an epoch and across epochs."""

from __future__ import annotations

import math
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.actions.comparing.seeds import Seeded
from kubectl_zentune.probe.adapters.pytorch.data import arrays_in
from kubectl_zentune.probe.loop import loop

# These bound the cost, and leave a record room for four tallies.
_EPOCHS = 3
_ROWS_AN_EPOCH = 4096
_ROWS_A_BATCH = 256
_VALUES_A_ROW = 256
_TALLIED = 768
_EVERY = 1.0  # seconds


def _hashes(batch: Any) -> list[int]:
    """A row is a slice of the largest array, with those of the others that are as long."""
    arrays = list(arrays_in(batch))
    if not arrays:
        return [hash(repr(each)) for each in batch[:_ROWS_A_BATCH]] if isinstance(batch, list) else []
    if any(
        str(getattr(each, "device", "cpu")) != "cpu" or getattr(each, "is_sparse", False) for each in arrays
    ):
        return []  # reading them would wait for the device
    count = len(max(arrays, key=lambda each: math.prod(each.shape)))
    parts = [each[:_ROWS_A_BATCH] for each in arrays if len(each) == count]
    parts = [each.reshape(len(each), -1) for each in parts]
    rows = [map(tuple, each[:, :: each.shape[1] // _VALUES_A_ROW + 1].tolist()) for each in parts]
    return list(map(hash, zip(*rows)))


class Repeats:
    """A tally has a digit for each row: 1 if it is a repeat. The host compares two over the same length."""

    def __init__(self) -> None:
        self._tallies = dict.fromkeys(("seeded", "unseeded", "again", "in_order"), "")
        self._source: Any = None
        self._epochs = self._drawn = 0
        self._rows: list[int] = []
        self._before: set[Any] = set()  # the last epoch's rows, and its pairs of neighbours
        self._seen: dict[str, set[int]] = {}
        self._sent: dict[str, str] = {}
        self._due = 0.0

    def drew(self, source: Any, batch: Any, indexes: Any) -> None:
        if loop.rank or source is not loop.source:
            return
        if source is not self._source or source.drawn <= self._drawn:
            rows, self._rows, self._seen = self._rows, [], {}
            self._before = {*rows, *zip(rows, rows[1:])}
            self._epochs += 1
        self._source, self._drawn = source, source.drawn
        # Seeds of their own hide that workers share a global generator's state, so such rows count apart.
        within = "seeded" if isinstance(indexes, Seeded) else "unseeded"
        has_room = len(self._tallies[within]) < _TALLIED
        is_wanted = has_room or (self._epochs <= _EPOCHS and len(self._rows) < _ROWS_AN_EPOCH)
        if is_wanted and source.drawn % loop.draws_a_batch == 0:
            self._add(_hashes(batch), within)
        if clock() >= self._due:
            self.send()

    def _add(self, rows: list[int], within: str) -> None:
        seen = self._seen.setdefault(within, set())
        for row in rows:
            self._tally(within, row in seen)
            seen.add(row)
            if len(self._rows) < _ROWS_AN_EPOCH:
                if self._before:
                    self._tally("again", row in self._before)
                    self._tally("in_order", (*self._rows[-1:], row) in self._before)
                self._rows.append(row)

    def _tally(self, name: str, is_repeat: bool) -> None:
        if len(self._tallies[name]) < _TALLIED:
            self._tallies[name] += "01"[is_repeat]

    def send(self) -> None:
        self._due = clock() + _EVERY
        source, tallies = self._source, dict(self._tallies)
        if source and tallies != self._sent:
            channel.send_once("draws", None, is_stream=source.is_stream, **source.arguments, **tallies)
            self._sent = tallies
