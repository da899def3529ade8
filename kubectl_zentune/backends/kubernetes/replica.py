"""One training container, from its start: its log, its run time and its ending.

Run times come from the nodes' clocks alone, so that no skew, outage or restart of ours can bend them.
The API cuts a container's start and end to whole seconds. Log lines have exact times, and one that falls
in the same second as a stamp is the best sign of where in that second the event was.
"""

import heapq
import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from kubectl_zentune.backends.base import log_path
from kubectl_zentune.backends.kubernetes.context import Attempt
from kubectl_zentune.backends.kubernetes.diagnosis.exits import Disruption, disruption_of
from kubectl_zentune.backends.kubernetes.log_index import LogIndex
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.kube.log_cursor import Position
from kubectl_zentune.kube.logs import LogFollower, LogSource
from kubectl_zentune.kube.objects import Exit, container_status, exit_of, uid_of
from kubectl_zentune.logs.probe.records import Part
from kubectl_zentune.model.events import Emit, Failure
from kubectl_zentune.model.jobs.pods import Manifest

CLOCK_ERROR = 0.3  # the standard error of a moment of which only the second is known
_SLACK = 0.1  # between the runtime's stamp and the program's first or last line
_UNSEEN_RUN = 1 / 3  # the mean length of a run that starts and ends within one second


class ReplicaFollower:
    """`emit` gets samples whose `at` is in seconds since the epoch, on the node's clock."""

    def __init__(self, attempt: Attempt, name: str, pod: Manifest, started: float, emit: Emit) -> None:
        run = attempt.run
        self.name, self.uid, self._container = name, uid_of(pod), run.workload.replica_containers()[name]
        self.exit: Exit | None = None  # set only if the container ended by itself
        self.disruption: Disruption | None = None
        self.stopped_at = math.inf  # by the end of this second, for whatever cause
        self._restarted = False
        self._index = LogIndex(log_path(run.folder, name), self.uid)
        self.span = RunInterval(started, self._index.first_time)
        self._log = ReplicaLog(run, name, emit)
        source = LogSource(pod["metadata"]["namespace"], pod["metadata"]["name"], self._container)
        wake = attempt.view.changed.set
        self.follower = LogFollower(attempt.study.cluster, source, self._save, wake, self._index.position)
        self._closed = False

    def observe(self, pod: Manifest, *, gone: bool) -> None:
        ended = exit_of(container_status(pod, self._container))
        self._restarted = bool(ended and ended.restarted)
        if ended and ended.finished:
            self.stopped_at = ended.finished + 1
        if self.exit or self.disruption:
            return
        disruption = disruption_of(pod, gone=gone)
        # A program that is told to stop may well exit with 0, and that is no result.
        if ended and (disruption is None or (ended.finished and ended.finished < disruption.at)):
            self.exit = ended
        else:
            self.disruption = disruption

    def follow(self, cancel: threading.Event) -> None:
        """Send again what a dead process had saved, then go on with the pod's log."""
        texts = ((Part(text, []), at) for text, at in self._index.saved_parts())
        for part, at in heapq.merge(texts, self._log.saved_records(), key=lambda each: each[1]):
            if cancel.is_set():
                return
            self.span.note_line(at)
            self._log.replay(part, at)
        if self.exit:
            self.finish()
        self.follower.start()

    def finish(self) -> None:
        self.follower.finish(previous=self._restarted)

    def close(self) -> None:
        self.follower.stop()
        if not self._closed:
            self._closed = True
            self._index.close()
            self._log.close()

    def end(self) -> float | None:
        return self.span.end(self.exit.finished) if self.exit and self.exit.finished else None

    def failure(self) -> Failure | None:
        """For a closed replica that has exited."""
        if self.exit is None:
            return None
        if self.exit.code and self.exit.started is None:
            words = f"{self.exit.reason}: {self.exit.message}"
            return Failure("read-only" if "read-only file system" in words else "crashed", words)
        return self._log.diagnose(self.exit.code, self.exit.oom_killed)

    def failure_in_log(self) -> Failure | None:
        """For a closed replica whose exit code hides that its program failed."""
        return self._log.diagnose(1, oom_killed=False)

    def _save(self, text: bytes, at: float, position: Position) -> None:
        if self.exit and self.exit.finished:
            at = min(at, self.exit.finished + 1)  # parts of one long line are timed by their arrival
        part = self._log.split(text)
        if part is not None:
            self._index.note(len(part.text), at, position)
            self.span.note_line(at)
            self._log.save(part, at)


@dataclass
class RunInterval:
    """One container's run, in seconds since the epoch."""

    started: float  # a whole second
    first_line: float | None = None
    last_line: float | None = None

    def note_line(self, at: float) -> None:
        self.first_line = self.first_line or at
        self.last_line = max(self.last_line or at, at)

    def start(self) -> float:
        if self.first_line and self.first_line < self.started + 1 + _SLACK:
            return self.first_line
        return self.started + 0.5

    def end(self, finished: float) -> float:
        first, last = self.first_line, self.last_line
        if first and last and last > finished - _SLACK:
            # Lines that all came at the start do not show the end, only that it was later.
            return last if last - first > _SLACK / 2 else max(last, (last + finished + 1) / 2)
        return max(finished + 0.5, self.start() + _UNSEEN_RUN)


def training_start(spans: Iterable[RunInterval], before: float) -> float:
    """Replicas wait for each other, so training starts with the last one that was there by then."""
    known = list(spans)
    starts = [min(span.start(), before) for span in known if span.started <= before]
    return max(starts) if starts else min(span.start() for span in known)
