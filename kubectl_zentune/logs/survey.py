"""Read a whole job's logs at once, as the `metrics` verb does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Failure, Reading


@dataclass
class Seen:
    """One metric on one pod."""

    first: float
    last: float
    count: int = 0


@dataclass(frozen=True)
class Survey:
    series: dict[str, Seen]
    failures: list[Failure]  # of the logs that end in one, in rank order


def survey_logs(
    logs: Iterable[Iterable[bytes]],
    name: str | None = None,
    regex: str | None = None,
    on_readings: Callable[[list[Reading]], None] | None = None,
) -> Survey:
    """`logs` are in rank order. A metric's series comes from the first that prints it.

    No value is kept. `on_readings` gets them in batches, each of one metric.
    """
    series: dict[str, Seen] = {}
    failures = []
    for chunks in logs:
        reader, taken = LogReader(name, regex), set(series)
        for batch in _batches(reader, chunks):
            first = batch[0]
            if first.name not in taken:
                seen = series.setdefault(first.name, Seen(first.value, first.value))
                seen.last = batch[-1].value
                seen.count += len(batch)
                if on_readings:
                    on_readings(batch)
        if reader.failure and reader.ended_in_failure:
            failures.append(reader.failure)
    return Survey(series, failures)


def _batches(reader: LogReader, chunks: Iterable[bytes]) -> Iterator[list[Reading]]:
    for chunk in chunks:
        yield from _by_name(reader.feed(chunk))
    yield from _by_name(reader.close())


def _by_name(readings: list[Reading]) -> Iterable[list[Reading]]:
    batches = defaultdict(list)
    for reading in readings:
        batches[reading.name].append(reading)
    return batches.values()
