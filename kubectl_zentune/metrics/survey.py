"""Read a whole job's logs at once, as the `metrics` verb does."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from kubectl_zentune.metrics.reader import LogReader
from kubectl_zentune.metrics.reduce import Reducer
from kubectl_zentune.model.events import Failure, Reading
from kubectl_zentune.model.objective import Reduce


@dataclass
class Seen:
    """One metric on one pod."""

    first: float
    last: float
    count: int = 0
    values: array[float] = field(default_factory=lambda: array("d"))  # empty unless they are kept
    reducer: Reducer | None = None


@dataclass(frozen=True)
class Survey:
    series: dict[str, Seen]
    failures: list[Failure]  # of the logs that end in one, in rank order


def survey_logs(
    logs: Iterable[Iterable[bytes]],
    name: str | None = None,
    regex: str | None = None,
    *,
    keep_values: bool = False,
    reduce: Reduce | None = None,
    on_reading: Callable[[Reading], None] | None = None,
) -> Survey:
    """`logs` are in rank order. A metric's series comes from the first that prints it."""
    series: dict[str, Seen] = {}
    failures = []
    for chunks in logs:
        reader, taken = LogReader(name, regex), set(series)
        for reading in _readings(reader, chunks):
            if reading.name in taken:
                continue
            value = reading.value
            if not (seen := series.get(reading.name)):
                seen = series[reading.name] = Seen(value, value, reducer=Reducer(reduce) if reduce else None)
            seen.last = value
            seen.count += 1
            if keep_values:
                seen.values.append(value)
            if seen.reducer:
                seen.reducer.add(value)
            if on_reading:
                on_reading(reading)
        if reader.failure and reader.ended_in_failure:
            failures.append(reader.failure)
    return Survey(series, failures)


def _readings(reader: LogReader, chunks: Iterable[bytes]) -> Iterator[Reading]:
    for chunk in chunks:
        yield from reader.feed(chunk)
    yield from reader.close()
