"""One replica's log on its way to the disk and to the study loop."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.diagnosis import diagnose
from kubectl_zentune.logs.probe.reader import ProbeReader
from kubectl_zentune.logs.probe.records import Part, RecordSplitter
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.model.events import Emit, Failure, Reading, Resumed, Sample


class ReplicaLog:
    """For one thread at a time. A full disk raises OSError, and a slow regex ZentuneError."""

    def __init__(self, run: TrialRun, replica: str, emit: Emit) -> None:
        self._job = run.job
        self._replica = replica
        self._emit = emit
        self._path = log_path(run.folder, replica)
        self._file: BinaryIO | None = None
        self._at = 0.0
        self._told_resume = False
        self._splitter = None if run.probe is None else RecordSplitter()
        self._records_path = self._path.with_name(f"{self._path.name}.probe")
        self._probe = ProbeReader(run.job, replica)
        self._in_bar = False
        self._counters = CounterReader(run.job, replica)
        self._reader = _reader_for(run, self._counters)

    def write(self, chunk: bytes, at: float) -> None:
        """Save and read a chunk that was printed `at` seconds into the trial."""
        part = self.split(chunk)
        if part is not None:
            self.save(part, at)

    def split(self, chunk: bytes) -> Part | None:
        """None if the chunk is held until the next."""
        return self._splitter.feed(chunk) if self._splitter else Part(chunk, [])

    def save(self, part: Part, at: float) -> None:
        file = self._open()
        file.write(part.text)
        file.flush()
        records = [record for record in part.records if record]
        if records:
            with _appending(self._records_path) as side:
                side.writelines(b"%.6f %s\n" % (at, record) for record in records)
        self.replay(part, at)

    def saved_records(self) -> Iterator[tuple[Part, float]]:
        """What the probe said to a process that has died."""
        if self._records_path.is_file():
            with self._records_path.open("rb") as side:
                for line in side:
                    at, _, record = line.partition(b" ")
                    if line.endswith(b"\n"):
                        yield Part(b"", [record]), float(at)

    def replay(self, part: Part, at: float) -> None:
        """Read a part that is already on disk."""
        self._at = at
        text = part.text
        ends = text.rfind(b"\r"), text.rfind(b"\n")
        if max(ends) >= 0:
            self._in_bar = ends[0] > ends[1]
        if part.records and self._in_bar:
            # A bar is drawn in one write, so it is whole. Ended here, it is read now and joins no other line.
            text, self._in_bar = text + b"\r", False
        self._send(self._reader.feed(text, at))
        for record in part.records:
            for event in self._probe.read(record, at):
                self._emit(event)

    def close(self) -> None:
        """Send the last samples. A replica that printed nothing gets an empty file."""
        try:
            if self._splitter:
                self.save(self._splitter.close(), self._at)
            self._send(self._reader.close())
        finally:
            file, self._file = self._open(), None
            file.close()

    def add_memory(self, used: int, peak: int, at: float) -> None:
        """For a backend that measures it in the probe's place."""
        for name, value in (("memory", used), ("peak_memory", peak)):
            self._emit(Sample(self._job, self._replica, at, Reading(name, value), "probe"))

    def diagnose(self, exit_code: int, oom_killed: bool) -> Failure | None:
        """Call it after `close`, since the last line may have no newline."""
        return diagnose(self._reader, exit_code, oom_killed)

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = _appending(self._path)
        return self._file

    def _send(self, readings: list[Reading]) -> None:
        if self._reader.errors.resumed and not self._told_resume:
            self._told_resume = True
            self._emit(Resumed(self._job, self._reader.errors.resumed))
        for reading in readings:
            self._emit(Sample(self._job, self._replica, self._at, reading))
        for event in self._counters.take():
            self._emit(event)


def _appending(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")


def _reader_for(run: TrialRun, counters: CounterReader) -> LogReader:
    objective = run.objective
    if not run.read_samples:
        return LogReader.without_metrics()
    if objective and objective.source == "log" and not objective.is_duration:
        return LogReader(objective.name, objective.regex, counters=counters, guarded=run.guarded)
    return LogReader(counters=counters, guarded=run.guarded)
