"""Every metric of a log, as far as a limited rate of reading allows."""

from __future__ import annotations

import re

from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Reading

# Looking for every name is slow. Nearly all logs stay within this rate, and are read in full.
_BYTES_PER_SECOND = 1 << 15
_STRETCH = 1 << 18  # of a log that comes faster: its start, its end, and this much now and then

_CUT_LINE = re.compile(rb"[^\r\n]*")


class Overview:
    def __init__(self) -> None:
        self._reader = LogReader()
        self._unread = bytearray()
        self._read_bytes = 0
        self._first_at: float | None = None

    def feed(self, chunk: bytes, at: float) -> list[Reading]:
        """`chunk` was printed at `at` seconds, counted from any moment."""
        if self._first_at is None:
            self._first_at = at
        self._unread += chunk
        readings = []
        if self._read_bytes < _STRETCH + _BYTES_PER_SECOND * (at - self._first_at):
            # Only whole lines, since half of a number beside a gap would be read as another number.
            end = max(self._unread.rfind(byte, 0, _STRETCH) for byte in (b"\r", b"\n")) + 1
            readings = self._reader.feed(bytes(self._unread[:end]))
            del self._unread[:end]
            self._read_bytes += end
        if len(self._unread) > 2 * _STRETCH:
            self._unread = bytearray(_CUT_LINE.sub(b"", self._unread[-_STRETCH:], count=1))
        return readings

    def close(self) -> list[Reading]:
        return self._reader.feed(bytes(self._unread)) + self._reader.close()
