"""A place in a container's log, and the parser that passes on only what lies beyond it.

The API can resume a log only from a whole second, so each new stream repeats some lines.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from kubectl_zentune.model.units import format_stamp

NANO = 10**9
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d) ")
_LONGEST_STAMP = 36
_BATCH_NANOS = 10**6  # lines this close in time are passed on together


class Position(NamedTuple):
    """The end of what was read. Times are nanoseconds since the epoch, on the node's clock."""

    stamp: int = 0  # of the last line begun
    line: int = 0  # which line in a row with that stamp, from 1
    taken: int = 0  # bytes of that line
    newest: int = 0  # stdout and stderr are stamped apart, so stamps can step back a little

    def since_time(self) -> str | None:
        return format_stamp(self.stamp // NANO - 1) if self.stamp else None


@lru_cache(maxsize=256)
def _whole_nanos(second: bytes, zone: bytes) -> int:
    return int(datetime.fromisoformat((second + zone).decode()).timestamp()) * NANO


class LogCursor:
    """Reads one stream that was requested with `timestamps=true`."""

    def __init__(self, start: Position) -> None:
        self._start = start
        self._beyond = not start.stamp  # whether `start` has been passed
        self._stamp, self._line, self._taken, self._newest = 0, 0, 0, start.newest
        self._skip: int | None = None  # bytes of this line that were read before; None for all
        self._in_line = False
        self._rest = b""  # the start of a stamp
        self.complaint = b""  # text with no stamp: the kubelet writes its own errors into the stream

    @property
    def saw_a_line(self) -> bool:
        return bool(self._stamp)

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, Position]]:
        """The new text with no stamps, each piece with the position at its end. A line may come in parts."""
        data, self._rest, offset = self._rest + chunk, b"", 0
        batch: list[bytes] = []
        began, reached = 0, self._start
        while offset < len(data):
            end = data.find(b"\n", offset) + 1 or len(data)
            whole = data[end - 1] == 0x0A
            if not self._in_line:
                match = _STAMP.match(data, offset, end)
                if match:
                    self._begin(_whole_nanos(match[1], match[3]) + int((match[2] or b"").ljust(9, b"0")))
                    offset = match.end()
                elif not whole and end - offset < _LONGEST_STAMP:
                    self._rest = data[offset:]
                    break
                else:
                    self._skip, self.complaint = None, data[offset:end][:300]
            text = b"" if self._skip is None else data[offset + max(self._skip - self._taken, 0) : end]
            self._taken += end - offset
            self._in_line, offset = not whole, end
            if not text:
                continue
            if batch and abs(self._stamp - began) > _BATCH_NANOS:
                yield b"".join(batch), reached
                batch = []
            began = began if batch else self._stamp
            batch.append(text)
            reached = Position(self._stamp, self._line, self._taken, self._newest)
        if batch:
            yield b"".join(batch), reached

    def end(self) -> None:
        """The server has ended the stream, so what looked like the start of a stamp was none."""
        self.complaint = self._rest or self.complaint

    def _begin(self, stamp: int) -> None:
        self._line = self._line + 1 if stamp == self._stamp else 1
        self._stamp, self._taken, self.complaint = stamp, 0, b""
        self._newest = max(self._newest, stamp)
        if self._beyond or stamp > self._start.newest:  # the second: rotation took the line that we seek
            self._beyond, self._skip = True, 0
        elif (stamp, self._line) == (self._start.stamp, self._start.line):
            self._beyond, self._skip = True, self._start.taken
        else:
            self._skip = None
