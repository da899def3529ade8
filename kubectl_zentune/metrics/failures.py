"""Name the cause of a replica's failure, from its exit and its log."""

from __future__ import annotations

import signal

from kubectl_zentune.metrics.causes import cause_of
from kubectl_zentune.metrics.reader import LogReader
from kubectl_zentune.model.events import Failure, Reason

_SIGNALLED = 128  # a shell and the kubelet report signal N as 128 + N; Python reports it as -N
_BY_SIGNAL: dict[int, tuple[str, Reason]] = {
    signal.SIGABRT: ("SIGABRT", "crashed"),
    7: ("SIGBUS", "shm"),
    9: ("SIGKILL", "crashed"),  # memory is only one of its causes
    signal.SIGSEGV: ("SIGSEGV", "crashed"),
    signal.SIGTERM: ("SIGTERM", "crashed"),
}


def diagnose(reader: LogReader, exit_code: int, oom_killed: bool) -> Failure | None:
    """None for a good run. Exit code 0 is not believed if the log ends in an error, as after `| tee`."""
    logged = reader.failure if reader.ended_in_failure else None
    if oom_killed:
        if logged and logged.reason == "oom-cpu":
            return logged
        return Failure("oom-cpu", "The container ran out of memory and was killed (OOMKilled).")
    if logged or exit_code == 0:
        return logged
    if reader.failure and reader.failure.reason in map(cause_of, reader.tail[-3:]):
        return reader.failure  # logged as a warning, yet the program gave up
    name, reason = _BY_SIGNAL.get(-exit_code if exit_code < 0 else exit_code - _SIGNALLED, ("", "crashed"))
    ending = f"was ended by {name}" if name else f"exited with status {exit_code}"
    last = f" Its last line: {reader.tail[-1].strip()}" if reader.tail else " It printed nothing."
    return Failure(reason, f"The command {ending}.{last}")
