"""Reads what a trial's saved logs hold."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Reading

_END_BYTES = 1 << 18  # looking for every name is slow, and a log's two ends show them all
_EMPTY = "The log is empty. If the command sends its output to a file, use `| tee FILE` instead."


def _ends(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield file.read(_END_BYTES)
        if os.fstat(file.fileno()).st_size > 2 * _END_BYTES:
            file.seek(-_END_BYTES, os.SEEK_END)
            yield b"\n" + file.read().partition(b"\n")[2]
        else:
            yield file.read()


def readings_in(path: Path) -> tuple[list[Reading], list[str]]:
    """The numbers near a log's start and end, and its last lines."""
    if not path.is_file():
        return [], []
    reader = LogReader()
    return [*(r for chunk in _ends(path) for r in reader.feed(chunk)), *reader.close()], reader.tail


def survey(path: Path) -> tuple[dict[str, list[float]], list[str]]:
    """The same, by name."""
    readings, tail = readings_in(path)
    found: dict[str, list[float]] = {}
    for reading in readings:
        found.setdefault(reading.name, []).append(reading.value)
    return found, tail


def describe_missing(name: str, regex: str | None, paths: Iterable[Path]) -> str:
    """Why a metric was not found: what was looked for, what is there, and how the log ends."""
    surveys = [survey(path) for path in paths]
    names = list(dict.fromkeys(name for found, _ in surveys for name in found))
    tail = next((lines for _, lines in surveys if lines), [])
    sought = (
        f"Nothing in the log matches the pattern {regex}" if regex else f"The log has no metric '{name}'."
    )
    there = f"Metrics found: {', '.join(names[:30])}." if names else "No metric was found at all."
    ending = ["The log ends:", *(f"  {line[:200]}" for line in tail[-5:])] if tail else [_EMPTY]
    return "\n".join([sought, there, *ending])
