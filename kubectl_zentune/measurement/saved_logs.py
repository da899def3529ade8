"""Quotes the end of a trial's saved log."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.objective import Objective

_END_BYTES = 1 << 17
_EMPTY = "The log is empty. If the command sends its output to a file, use `| tee FILE` instead."


def last_lines(path: Path) -> list[str]:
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
    tail = next(filter(None, map(last_lines, logs)), [])
    ending = ["The log ends:", *(f"  {line[:200]}" for line in tail[-5:])] if tail else [_EMPTY]
    return "\n".join([sought, there, *ending])
