"""Prints every value of a log's series, which may be too many to hold in memory."""

import json
import math
import sys
from array import array
from collections.abc import Iterator, Sequence
from typing import IO

from kubectl_zentune.cli.terminal.output import show_data
from kubectl_zentune.model.events import Reading


class SeriesOutput:
    """Keeps the values in `spool`, an empty file, until all are known."""

    def __init__(self, spool: IO[bytes], wanted: str | None) -> None:
        self._spool = spool
        self._spans: dict[str, array[int]] = {wanted: array("q")} if wanted else {}  # start, size, start, ...

    def add(self, readings: Sequence[Reading]) -> None:
        """Readings of one metric."""
        start = self._spool.tell()
        size = self._spool.write(array("d", [reading.value for reading in readings]).tobytes())
        self._spans.setdefault(readings[0].name, array("q")).extend((start, size))

    def _blocks(self, name: str) -> Iterator[list[float | None]]:
        spans = self._spans[name]
        for start, size in zip(spans[::2], spans[1::2], strict=True):
            self._spool.seek(start)
            # JSON has no NaN or infinity.
            yield [value if math.isfinite(value) else None for value in array("d", self._spool.read(size))]

    def show(self, failure: str | None, form: str) -> None:
        if form != "json":
            metrics = {
                name: [value for block in self._blocks(name) for value in block] for name in self._spans
            }
            show_data({"metrics": metrics, "failure": failure}, form)
            return
        write = sys.stdout.write
        write('{\n  "metrics": {')
        for position, name in enumerate(self._spans):
            write(f"{',' * bool(position)}\n    {json.dumps(name)}: [")
            for index, block in enumerate(self._blocks(name)):
                write(", " * bool(index) + json.dumps(block)[1:-1])
            write("]")
        write("\n  " * bool(self._spans) + f'}},\n  "failure": {json.dumps(failure)}\n}}\n')
        sys.stdout.flush()
