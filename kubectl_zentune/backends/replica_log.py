"""One replica's log on its way to the disk and to the study loop."""

from __future__ import annotations

import os
from typing import BinaryIO

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.logs.failures.diagnosis import diagnose
from kubectl_zentune.logs.metrics.metric_names import classify
from kubectl_zentune.logs.overview import Overview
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
        self._objective = run.objective
        self._reader = _reader_for(run)
        self._overview = Overview() if run.read_samples else None

    def write(self, chunk: bytes, at: float) -> None:
        """Save and read a chunk that was printed `at` seconds into the trial."""
        file = self._open()
        file.write(chunk)
        file.flush()
        self.replay(chunk, at)

    def replay(self, chunk: bytes, at: float) -> None:
        """Read a chunk that is already on disk."""
        self._at = at
        if self._overview:
            self._send(self._others(self._overview.feed(chunk, at)))
        self._send(self._reader.feed(chunk))

    def close(self) -> None:
        """Send the last samples. A replica that printed nothing gets an empty file."""
        try:
            if self._overview:
                self._send(self._others(self._overview.close()))
            self._send(self._reader.close())
        finally:
            file, self._file = self._open(), None
            file.close()

    def diagnose(self, exit_code: int, oom_killed: bool) -> Failure | None:
        """Call it after `close`, since the last line may have no newline."""
        return diagnose(self._reader, exit_code, oom_killed)

    def _open(self) -> BinaryIO:
        if self._file is None:
            self._file = os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab")
        return self._file

    def _others(self, readings: list[Reading]) -> list[Reading]:
        """Those that are not the objective's, of which every one is read."""
        if self._objective is None:
            return [each for each in readings if classify(each.name).kind not in ("rate", "step-time")]
        return [each for each in readings if each.name != self._objective.name]

    def _send(self, readings: list[Reading]) -> None:
        if self._reader.resumed and not self._told_resume:
            self._told_resume = True
            self._emit(Resumed(self._job, self._reader.resumed))
        for reading in readings:
            self._emit(Sample(self._job, self._replica, self._at, reading))


def _reader_for(run: TrialRun) -> LogReader:
    objective = run.objective
    if not run.read_samples:
        return LogReader.without_metrics()
    if objective is None:
        return LogReader(only_speeds=True)
    if objective.source == "log" and not objective.is_duration:
        return LogReader(objective.name, objective.regex)
    return LogReader.without_metrics()
