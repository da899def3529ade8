"""Name the cause of a replica's failure from its exit and its log, and of a trial's from its replicas'."""

from __future__ import annotations

import signal
from collections.abc import Iterable

from kubectl_zentune.logs.failures.patterns import cause_of
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Failure, Reason

_SIGNALLED = 128  # a shell and the kubelet report signal N as 128 + N; Python reports it as -N
_BY_SIGNAL: dict[int, tuple[str, Reason]] = {
    signal.SIGABRT: ("SIGABRT", "crashed"),
    7: ("SIGBUS", "shm"),
    9: ("SIGKILL", "crashed"),  # memory is only one of its causes
    signal.SIGSEGV: ("SIGSEGV", "crashed"),
    signal.SIGTERM: ("SIGTERM", "crashed"),
}
# One replica's death ends the others with a connection error, so such secondary errors rank last.
_ROOTS_FIRST = ("evicted", "oom-gpu", "oom-cpu", "shm", "read-only", "bad-flag", "crashed", "nccl")
_SECONDARY_ERRORS = (
    "Connection reset",
    "Connection closed",
    "Connection refused",
    "Broken pipe",
    "SIGTERM",
    "ChildFailed",
)


def diagnose(reader: LogReader, exit_code: int, oom_killed: bool) -> Failure | None:
    """None for a good run. Exit code 0 is not believed if the log ends in an error, as after `| tee`."""
    logged = reader.errors.failure if reader.errors.is_fatal else None
    if oom_killed:
        if logged and logged.reason == "oom-cpu":
            return logged
        return Failure("oom-cpu", "The container ran out of memory and was killed (OOMKilled).")
    if logged or exit_code == 0:
        return logged
    if reader.errors.failure and reader.errors.failure.reason in map(cause_of, reader.tail[-3:]):
        return reader.errors.failure  # logged as a warning, yet the program gave up
    signal_number = -exit_code if exit_code < 0 else exit_code - _SIGNALLED
    name, reason = _BY_SIGNAL.get(signal_number, ("", "crashed"))
    ending = f"was ended by {name}" if name else f"exited with status {exit_code}"
    lines = [line for line in reader.tail if line.strip(" -=*")] or reader.tail  # mpirun ends with a rule
    last = f" Its last line: {lines[-1].strip()}" if lines else " It printed nothing."
    return Failure(reason, f"The command {ending}.{last}")


def root_cause(failures: Iterable[Failure]) -> Failure | None:
    """The failure that most likely caused the others; of equals, the first."""

    def order(failure: Failure) -> tuple[bool, int]:
        is_secondary = failure.reason in ("crashed", "nccl") and any(
            text in failure.message for text in _SECONDARY_ERRORS
        )
        return is_secondary, _ROOTS_FIRST.index(failure.reason) if failure.reason in _ROOTS_FIRST else -1

    return min(failures, key=order, default=None)
