"""Parts the probe's records from the program's own output."""

import re
from typing import NamedTuple

from kubectl_zentune.probe.protocol import MARKER, RECORD_BYTES

_RECORD = re.compile(re.escape(MARKER) + rb"([^\n]{0,%d})\n" % RECORD_BYTES)
_MOST_HELD = 256 * RECORD_BYTES  # a log whose every chunk ends inside a record must still be passed on


class Part(NamedTuple):
    text: bytes
    records: list[bytes]


class RecordSplitter:
    def __init__(self) -> None:
        self._held = b""

    def feed(self, chunk: bytes) -> Part | None:
        """None while the log ends inside a record, so that a part is always all that has come so far."""
        data = self._held + chunk
        last = data.rfind(MARKER[:1], -RECORD_BYTES)
        is_open = (
            last >= 0 and MARKER.startswith(data[last : last + len(MARKER)]) and b"\n" not in data[last:]
        )
        if is_open and len(self._held) < _MOST_HELD:
            self._held = data
            return None
        self._held = b""
        return _split(data)

    def close(self) -> Part:
        """A record that a kill cut short is dropped."""
        data, self._held = self._held, b""
        return _split(data + b"\n") if MARKER in data[data.rfind(b"\n") + 1 :] else _split(data)


def _split(data: bytes) -> Part:
    if MARKER[:1] not in data:
        return Part(data, [])
    pieces = _RECORD.split(data)
    return Part(b"".join(pieces[::2]), pieces[1::2])
