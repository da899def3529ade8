"""Every metric of a log, as far as a limited rate of reading allows."""

from __future__ import annotations

import re
from collections.abc import Collection

from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.constraint import identifier
from kubectl_zentune.model.events import Reading

# Looking for every name is slow. Nearly all logs stay within this rate, and are read in full.
_BYTES_PER_SECOND = 1 << 15
_STRETCH = 1 << 18  # of a log that comes faster: its start, its end, and this much now and then

_CUT_LINE = re.compile(rb"[^\r\n]*")


def _at_once(reader: LogReader, chunk: bytes) -> list[Reading]:
    """A value is placed at a step by the time of its arrival, so none is held back."""
    return reader.feed(chunk) + (reader.release() if chunk else [])


class Overview:
    def __init__(self, in_full: Collection[str] = ()) -> None:
        """`in_full` has metrics, as guards write them, that are read however fast the log comes."""
        self._in_full = in_full
        words = [max(re.split(r"[\d_]+", name), key=len) for name in in_full]
        self._full_reader = LogReader.of_lines_with(words) if words else None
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
            readings = _at_once(self._reader, bytes(self._unread[:end]))
            del self._unread[:end]
            self._read_bytes += end
        if len(self._unread) > 2 * _STRETCH:
            self._unread = bytearray(_CUT_LINE.sub(b"", self._unread[-_STRETCH:], count=1))
        return self._joined(readings, _at_once(self._full_reader, chunk)) if self._full_reader else readings

    def close(self) -> list[Reading]:
        readings = self._reader.feed(bytes(self._unread)) + self._reader.close()
        return self._joined(readings, self._full_reader.close()) if self._full_reader else readings

    def _joined(self, thinned: list[Reading], full: list[Reading]) -> list[Reading]:
        readings = [each for each in thinned if identifier(each.name) not in self._in_full]
        return readings + [each for each in full if identifier(each.name) in self._in_full]
