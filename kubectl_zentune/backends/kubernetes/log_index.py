"""Beside each saved log, when its parts were printed and where the pod's log stood after each.

With it a resumed study goes on from the exact byte, even if the kubelet has rotated the rest away.
"""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from kubectl_zentune.kube.log_cursor import Position

_RECORD = struct.Struct("<Qdqqqq")  # the part's length, its time, and the position after it
_HEADER_BYTES = 64  # the pod's UID


def index_path(log: Path) -> Path:
    return log.with_name(f".{log.stem}.times")


def indexed_pod(log: Path) -> str | None:
    """The UID of the pod that a dead process was saving this log from."""
    try:
        with index_path(log).open("rb") as file:
            header = file.read(_HEADER_BYTES)
    except FileNotFoundError:
        return None
    return header.decode().strip() if len(header) == _HEADER_BYTES else None


class LogIndex:
    def __init__(self, log: Path, pod_uid: str) -> None:
        """Opens the index, and cuts it and the log to what both hold whole: a kill may have torn either."""
        self._log, self._path = log, index_path(log)
        self.position = Position()
        self.first_time: float | None = None
        kept = saved = 0
        if indexed_pod(log) == pod_uid:
            size = log.stat().st_size if log.exists() else 0
            for length, at, position in self._records():
                if saved + length > size:
                    break
                kept, saved, self.position = kept + 1, saved + length, position
                self.first_time = self.first_time or at
            os.truncate(self._path, _HEADER_BYTES + kept * _RECORD.size)
        else:
            self._path.write_text(pod_uid.ljust(_HEADER_BYTES))
        if log.exists():
            os.truncate(log, saved)
        self._file = self._path.open("ab", buffering=0)

    def saved_parts(self) -> Iterator[tuple[bytes, float]]:
        if self.first_time is not None:
            with self._log.open("rb") as log:
                for length, at, _ in self._records():
                    yield log.read(length), at

    def note(self, length: int, at: float, position: Position) -> None:
        """Call it before the part is saved."""
        record = _RECORD.pack(length, at, *position)
        while record:  # a write is cut short when the disk fills, and the next one then raises
            record = record[self._file.write(record) :]

    def close(self) -> None:
        self._file.close()

    def _records(self) -> Iterator[tuple[int, float, Position]]:
        with self._path.open("rb") as file:
            file.seek(_HEADER_BYTES)
            while len(record := file.read(_RECORD.size)) == _RECORD.size:
                length, at, *position = _RECORD.unpack(record)
                yield length, at, Position(*position)
