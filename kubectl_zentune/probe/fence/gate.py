"""Lets a write through to the trial's own servers and to allowed hosts, and reports any other as held."""

from __future__ import annotations

import _socket  # `socket` would load `streams`, which imports this
import re
from contextlib import closing
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.redaction import plain
from kubectl_zentune.probe.writes import host_and_port, is_allowed, without_secrets

_MOST_ADDRESS = 300  # characters, so that a record has room for it
_PRIVATE = r"(10|100|172|192)(\.\d+){3}|f[cd]\w*:.*"  # where a pod's address may lie

_marks: list[Any] = []


def holds(method: str, address: str, is_retry: bool = False) -> bool:
    if may_write(address):
        return False
    report(method, address, is_retry)
    return True


def may_write(address: str, stream: Any = None) -> bool:
    return is_allowed(address, (order("fence") or {}).get("allow", ())) or bool(_is_own(address, stream))


@guarded
def report(method: str, address: str, is_retry: bool = False) -> None:
    # A webhook has its credential in its path.
    parts = without_secrets(address)[:_MOST_ADDRESS].split("/")
    told = [part if plain("", re.sub(r"[^\w-]", ".", part)) is not None else "***" for part in parts]
    channel.send_once("held", method=method, address="/".join(told), is_retry=is_retry)


@guarded
def mark_listener(listener: Any) -> None:
    """Tells the trial's other processes that this port's server is behind the fence too."""
    if listener.family != _socket.AF_UNIX:
        _marks.append(_socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM))
        _succeeds(_marks[-1].bind, _mark_of(listener.getsockname()[1]))  # workers may share a port


def _mark_of(port: int | None) -> str:
    """An abstract socket's name, which needs no file and ends with its process."""
    return f"\0zentune {order('fence')['trial']} {port}"


def _succeeds(call: Any, *args: Any) -> Any:
    try:
        return call(*args) or True
    except OSError:
        return False


def _can(family: int, call: str, address: Any) -> bool:
    with closing(_socket.socket(family, _socket.SOCK_DGRAM)) as trial:
        return bool(_succeeds(getattr(trial, call), address))


def _is_here(host: str) -> bool:
    """Only an address of this pod or machine can be bound."""
    return _can(_socket.AF_INET6 if ":" in host else _socket.AF_INET, "bind", (host, 0))


@guarded
def _is_own(address: str, stream: Any) -> bool:
    host, port = host_and_port(address)
    own_name = rf"{order('fence')['trial']}([.-].*)?"
    is_named = bool(re.fullmatch(own_name, host))
    if not (is_named or re.fullmatch(r"[\d.]+|.*:.*", host) or host in ("localhost", _socket.gethostname())):
        return False
    if _is_here(host):  # where a sidecar listens too, but with no mark
        # A relay of the trial's own passes a request on as it came, but to another peer.
        peer = stream.getpeername() if isinstance(stream, _socket.socket) else (host, port)
        return peer[1] == port and _is_here(peer[0]) and _can(_socket.AF_UNIX, "connect", _mark_of(port))
    names = re.fullmatch(_PRIVATE, host) and _succeeds(_socket.gethostbyaddr, host)
    return bool(re.fullmatch(own_name, names[0])) if names else is_named
