"""Puts one process's numbered records in order, each once."""

from __future__ import annotations

from typing import Any

Record = dict[str, Any]


class Ordering:
    """A record is sent twice, so one that was torn leaves a gap that its second copy fills."""

    def __init__(self) -> None:
        self._delivered = 0
        self._held: dict[int, Record] = {}

    def add(self, record: Record) -> list[Record]:
        """Those that may be read now."""
        number = record["number"]
        if number <= self._delivered:
            return []
        if number in self._held:  # second copies come in order too, so the gap will never be filled
            self._delivered = min(self._held) - 1
        self._held.setdefault(number, record)
        ready = []
        while self._delivered + 1 in self._held:
            self._delivered += 1
            ready.append(self._held.pop(self._delivered))
        return ready
