"""Why a replica failed, from its exit and its log; why a trial did; and why its log gave no value."""

import os
import re
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path

from kubectl_zentune.logs.failures.patterns import cause_of
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.objective import Objective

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
_SECONDARY_ERRORS = re.compile("Connection (?:reset|closed|refused)|Broken pipe|SIGTERM|ChildFailed")

_END_BYTES = 1 << 17
_EMPTY = "The log is empty. If the command sends its output to a file, use `| tee FILE` instead."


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
        is_secondary = failure.reason in ("crashed", "nccl") and bool(
            _SECONDARY_ERRORS.search(failure.message)
        )
        return is_secondary, _ROOTS_FIRST.index(failure.reason) if failure.reason in _ROOTS_FIRST else -1

    return min(failures, key=order, default=None)


def _last_lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    reader = LogReader.without_metrics()
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _END_BYTES))
        reader.feed(file.read())
    reader.close()
    return reader.tail


def only_zeros(objective: Objective) -> str:
    return (
        f"The log never gives '{objective.name}' a value above zero, so the program does not measure it. "
        "Name another metric, or leave the objective out."
    )


def describe_missing(objective: Objective, names: Sequence[str], logs: Iterable[Path]) -> str:
    """Why a metric was not found: what was looked for, the `names` that are there, and how the log ends."""
    sought = f"The log has no metric '{objective.name}'."
    if objective.regex:
        sought = f"Nothing in the log matches the pattern {objective.regex}"
    if objective.is_pace or objective.may_be_pace:
        sought = "Neither the probe nor a counter in the log showed any training steps, so there is no pace."
    elif objective.is_speed and objective.name in names:
        sought = only_zeros(objective)
    there = f"Metrics found: {', '.join(names[:30])}." if names else "No metric was found at all."
    tail = next(filter(None, map(_last_lines, logs)), [])
    ending = ["The log ends:", *(f"  {line[:200]}" for line in tail[-5:])] if tail else [_EMPTY]
    return "\n".join([sought, there, *ending])
