"""Writes records into the container's log, and never makes the running program wait for it.

Every process of a trial loads this, so it imports only what Python has built in or has loaded already.
"""

from __future__ import annotations

import _json
import _thread
import itertools
import os
import stat
from time import monotonic as clock
from time import monotonic_ns, sleep
from typing import Any

from kubectl_zentune.probe.protocol import MARKER, PIPES_VARIABLE, RECORD_BYTES, VERSION

FIELD_BYTES = RECORD_BYTES - 200  # the rest is for what every record has
_REPEAT_AFTER = 2.0  # seconds; the burst of output that tore a record has passed by then
_MOST_WAITING = 10_000  # one-off records; with more, nobody reads the log
_LAST_WAIT = 10.0  # seconds for which a process that ends waits for room in the log
_POLL = 0.01  # seconds between its tries

# The encoder behind `json.dumps`. That module would import `re`, which takes longer than Python's start.
_encode: Any = _json.make_encoder(
    None, float, _json.encode_basestring_ascii, None, ":", ",", False, False, True
)


def to_json(value: Any) -> str:
    return "".join(_encode(value, 0))


class Pipe:
    """One of the log's pipes, as some process holds it, so that the program's redirections pass it by."""

    def __init__(self, entry: str) -> None:
        self._path, has_link, link = entry.partition("=")
        self._link = link if has_link else None

    def write(self, line: bytes) -> bool:
        """False if the pipe cannot be reached. Raises BlockingIOError if it is full."""
        try:
            if not self._is_found():
                return False
            # Opened each time, since the program may close a descriptor and use its number again.
            descriptor = os.open(self._path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            os.write(descriptor, line)
        finally:
            os.close(descriptor)
        return True

    def _is_found(self) -> bool:
        if self._link is not None and _link_of(self._path) != self._link:
            # A script has taken that descriptor for itself. It may still hold the pipe under another.
            folder = os.path.dirname(self._path)
            paths = (f"{folder}/{name}" for name in os.listdir(folder))
            found = next((path for path in paths if _link_of(path) == self._link), None)
            if found is None:
                return False
            self._path = found
        return stat.S_ISFIFO(os.stat(self._path).st_mode)


def _link_of(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


pipes = [Pipe(entry) for entry in os.environ.get(PIPES_VARIABLE, "").split()]


class Outbox:
    """One process's records. A one-off record stays here until it has been written twice."""

    def __init__(self) -> None:
        self._sender = f"{os.getpid()}.{monotonic_ns():x}"  # `exec` keeps the process's id
        self.numbers = itertools.count(1)
        self.unsent: list[tuple[float, str]] = []  # each with the time that it tells of
        self.sent_once: list[tuple[float, float, str]] = []  # and before that, when it is due again
        self._flushing = _thread.allocate_lock()

    def write(self, at: float, fields: str) -> bool:
        now = clock()
        head = f'{{"v":{VERSION},"sender":"{self._sender}","clock":{now:.4f},"ago":{now - at:.4f},'
        line = MARKER + (head + fields[1:]).encode() + b"\n"
        try:
            if not any(pipe.write(line) for pipe in pipes):
                os.write(2, line)
        except BlockingIOError:
            return False
        except OSError:
            pass  # there is no log at all, so there is nothing to wait for
        return True

    def flush(self, due_by: float) -> None:
        # Never waits for the lock, which this very thread holds if a signal's handler has interrupted it.
        if not ((self.unsent or self.sent_once) and self._flushing.acquire(False)):
            return
        try:
            while self.unsent and self.write(*self.unsent[0]):
                self.sent_once.append((clock() + _REPEAT_AFTER, *self.unsent.pop(0)))
            while self.sent_once and self.sent_once[0][0] <= due_by and self.write(*self.sent_once[0][1:]):
                del self.sent_once[0]
        finally:
            self._flushing.release()


_outbox = Outbox()


def _start_afresh() -> None:
    global _outbox
    _outbox = Outbox()


os.register_at_fork(after_in_child=_start_afresh)


def _encoded(kind: str, fields: dict[str, Any]) -> str:
    text = to_json({"kind": kind, **fields})
    if len(text) > FIELD_BYTES:
        raise OverflowError(f"a record of kind {kind} is too long")
    return text


def send_total(kind: str, at: float | None = None, **fields: Any) -> bool:
    """Returns False if the log is full, and so the record is dropped."""
    _outbox.flush(clock())
    return _outbox.write(at or clock(), _encoded(kind, fields))


def send_once(kind: str, at: float | None = None, **fields: Any) -> None:
    """For what is never said again. While the log is full it waits, and goes out with a later record."""
    if len(_outbox.unsent) < _MOST_WAITING:
        text = _encoded(kind, fields)
        _outbox.unsent.append((at or clock(), f'{{"number":{next(_outbox.numbers)},{text[1:]}'))
    _outbox.flush(clock())


def close() -> None:
    deadline = clock() + _LAST_WAIT
    _outbox.flush(float("inf"))
    while _outbox.unsent and clock() < deadline:
        sleep(_POLL)
        _outbox.flush(float("inf"))
