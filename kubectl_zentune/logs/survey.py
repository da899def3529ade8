"""Read a whole job's logs at once, as the `metrics` verb does."""

from collections import defaultdict
from collections.abc import Callable, Iterable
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
        for readings in reader.read(chunks):
            batches = defaultdict(list)
            for reading in readings:
                batches[reading.name].append(reading)
            for batch in (batch for key, batch in batches.items() if key not in taken):
                seen = series.setdefault(batch[0].name, Seen(batch[0].value, batch[0].value))
                seen.last = batch[-1].value
                seen.count += len(batch)
                if on_readings:
                    on_readings(batch)
        if reader.errors.failure and reader.errors.is_fatal:
            failures.append(reader.errors.failure)
    return Survey(series, failures)
