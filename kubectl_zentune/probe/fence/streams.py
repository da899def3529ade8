"""Holds back HTTP requests where every Python client writes them in plain text: at a socket or a TLS stream.

A held request's bytes are dropped, and the client reads a made-up reply that closes the connection.
"""

from __future__ import annotations

import _socket
import contextlib
import functools
import re
import threading
import weakref
from collections.abc import Callable
from typing import Any

from kubectl_zentune.probe.fence import gate
from kubectl_zentune.probe.fence.replies import reply
from kubectl_zentune.probe.protocol import MADE_UP
from kubectl_zentune.probe.writes import SAFE_METHODS, is_read

_READ = rf"(?:{'|'.join(SAFE_METHODS)}) (?!\S*{MADE_UP})"
_REQUEST = re.compile(rf"(?!{_READ})[A-Z]{{3,9}} \S+ HTTP/1\.\d\r\n".encode())
_MOST_KEPT = 2**20  # bytes of a request; enough for a list of files that the reply must repeat
_LAST_CHUNK = b"\r\n0\r\n\r\n"

_requests: weakref.WeakKeyDictionary[Any, Request] = weakref.WeakKeyDictionary()
_asked_before: set[int] = set()


class Request:
    """One that may be a write, from its first line on."""

    def __init__(self, scheme: str) -> None:
        self.scheme = scheme
        self.kept, self.size, self.tail = bytearray(), 0, b""
        self.is_held = False
        self.reply: bytearray | None = None  # what is left of it

    def add(self, data: memoryview) -> bool:
        """Returns whether enough has come to tell a read from a write."""
        self.kept += data[: _MOST_KEPT - len(self.kept)]
        self.size += len(data)
        self.tail = (self.tail + bytes(data[-len(_LAST_CHUNK) :]))[-len(_LAST_CHUNK) :]
        if self.is_held:
            return True
        head, has_ended, _ = self.kept.partition(b"\r\n\r\n")
        first, *lines = head.decode("latin-1").split("\r\n")
        self.headers = {line.partition(":")[0].lower(): line.partition(":")[2].strip() for line in lines}
        self.method, target, _ = first.split(" ")
        # To a proxy, the target is the whole address.
        self.address = f"{self.scheme}://{self.headers.get('host')}{target}" if target[0] == "/" else target
        self.body_at = len(head) + len(has_ended)
        return bool(has_ended) and (self.size > self.body_at or self.awaits_reply())

    def awaits_reply(self) -> bool:
        if "expect" in self.headers and self.size == self.body_at:
            return True  # a final reply in place of `100 Continue` spares the body
        if "chunked" in self.headers.get("transfer-encoding", ""):
            return self.tail == _LAST_CHUNK
        return self.size >= self.body_at + int(self.headers.get("content-length", 0))

    def body(self) -> str:
        return self.kept[self.body_at :].decode(errors="replace")

    def may_leave(self, stream: Any) -> bool:
        reads = is_read(self.method, self.address, self.body(), self.headers.get("x-amz-target", ""))
        return (reads and MADE_UP not in self.address) or gate.may_write(self.address, stream)

    def answer(self) -> None:
        body = self.body()
        self.reply = bytearray(reply(self.method, self.address, self.headers, body))
        if self.method not in SAFE_METHODS:
            # Other threads send heartbeats, which are all alike and keep nothing waiting.
            mark, is_main = hash((self.address, body)), threading.current_thread() is threading.main_thread()
            gate.report(self.method, self.address, is_main and mark in _asked_before)
            _asked_before.add(mark)


def _takes(stream: Any, data: Any, scheme: str, send: Callable[[Any, bytes], Any]) -> bool:
    """Whether these bytes are kept from the stream. A head waits for its body, and follows if both may go."""
    request = _requests.get(stream) if _requests else None
    if request is None:
        if not _REQUEST.match(data):
            return False
        request = _requests[stream] = Request(scheme)
    withheld = b"" if request.is_held else bytes(request.kept)
    if request.reply is not None or not request.add(memoryview(data).cast("B")):
        return True
    if not request.is_held and request.may_leave(stream):
        del _requests[stream]
        while withheld:
            withheld = withheld[send(stream, withheld) or len(withheld) :]
        return False
    request.is_held = True
    if request.awaits_reply():
        request.answer()
        # A client may wait for its socket to be readable. Where that is out of reach, the server is asked
        # something harmless, so that its answer wakes the client.
        if isinstance(stream, _socket.socket):
            with contextlib.suppress(OSError):
                _socket.socket.shutdown(stream, _socket.SHUT_RD)
        else:
            send(stream, f"HEAD / HTTP/1.1\r\nHost: {request.headers.get('host')}\r\n\r\n".encode())
    return True


def _fence(kind: Any, scheme: str, writers: tuple[str, ...], readers: tuple[str, ...]) -> None:
    send = getattr(kind, writers[0])

    def writer(original: Any) -> Any:
        def write(self: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
            is_many = original.__name__ == "sendmsg"
            data = list(data) if is_many else data
            looks = not is_many or (data and (self in _requests or _REQUEST.match(data[0])))
            whole = b"".join(data) if is_many and looks else data
            if not (looks and _takes(self, whole, scheme, send)):
                return original(self, data, *args, **kwargs)
            return None if original.__name__ == "sendall" else memoryview(whole).nbytes

        return write

    def reader(original: Any) -> Any:
        def read(self: Any, *args: Any, **kwargs: Any) -> Any:
            request = _requests.get(self) if _requests else None
            if request and request.is_held and request.reply is None and _blocks(self):
                request.answer()  # its body took another way, as with `sendfile`
            if request is None or request.reply is None:
                return original(self, *args, **kwargs)
            return _taken_from(request.reply, [*args, *kwargs.values()])

        return read

    for names, wrap in ((writers, writer), (readers, reader)):
        for name in names:
            setattr(kind, name, functools.wraps(getattr(kind, name))(wrap(getattr(kind, name))))


def _blocks(stream: Any) -> bool:
    return isinstance(stream, _socket.socket) and stream.gettimeout() != 0


def _taken_from(rest: bytearray, arguments: list[Any]) -> bytes | int:
    """For any way to read: with a size, a buffer, or both in either order."""
    size = next((each for each in arguments if isinstance(each, int)), 0) or len(rest)
    buffers = [memoryview(each).cast("B") for each in arguments if not isinstance(each, (int, type(None)))]
    data = bytes(rest[: min([size, *map(len, buffers)])])
    del rest[: len(data)]
    for buffer in buffers:
        buffer[: len(data)] = data
    return len(data) if buffers else data


def fence_sockets(module: Any) -> None:
    _fence(module.socket, "http", ("send", "sendall", "sendmsg"), ("recv", "recv_into"))

    def listen(self: Any, *args: Any) -> None:
        _socket.socket.listen(self, *args)
        gate.mark_listener(self)

    module.socket.listen = listen


def fence_tls(module: Any) -> None:
    _fence(module.SSLSocket, "https", ("send", "write"), ("read",))
    _fence(module.SSLObject, "https", ("write",), ("read",))
    offer, unwrap = module.SSLContext.set_alpn_protocols, module.SSLObject.unwrap
    # The server's unread answer would make an orderly shutdown fail.
    module.SSLObject.unwrap = lambda self: None if self in _requests else unwrap(self)

    def set_alpn_protocols(self: Any, alpn_protocols: Any) -> None:
        """HTTP/2 hides its requests, and a client that offers both versions works with either."""
        offer(self, ["http/1.1"] if "http/1.1" in alpn_protocols else alpn_protocols)

    module.SSLContext.set_alpn_protocols = set_alpn_protocols


def fence_pyopenssl(module: Any) -> None:
    _fence(module.Connection, "https", ("send", "sendall"), ("recv", "recv_into"))
