"""A backend and a clock that play scripted trials in simulated time."""

import heapq
import itertools
import json
from dataclasses import dataclass, field, replace
from queue import Empty

from optuna.storages import InMemoryStorage

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.logs.probe.records import Part
from kubectl_zentune.model.events import (
    Ended,
    Failure,
    Gone,
    Inspected,
    Reading,
    Sample,
    Started,
    Timed,
    Trained,
)
from kubectl_zentune.model.jobs.pods import TRIAL_LABEL
from kubectl_zentune.model.training import Draws, Updates
from kubectl_zentune.storage.record import Source, StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.loop import StudyLoop
from tests.support.builders import pytorchjob


class FakeClock(Clock):
    """Jumps to the next scheduled action instead of waiting for it."""

    def __init__(self):
        self.time = 0.0
        self._due = []
        self._order = itertools.count()

    def at(self, time, action):
        heapq.heappush(self._due, (time, next(self._order), action))

    def now(self):
        return self.time

    wall = now

    def take(self, queue, timeout):
        until = self.time + max(timeout, 0)
        while queue.empty() and self._due and self._due[0][0] <= until:
            time, _, action = heapq.heappop(self._due)
            self.time = max(self.time, time)
            action()
        try:
            return queue.get_nowait()
        except Empty:
            assert self._due or self.time < 1e8, "the loop waits for an event that will never come"
            self.time = until
            return None


def training(gradient=1.0, passes=3, workers=0, repeats="0", **more):
    """What the probe shows of a run's first updates and rows, as a Script's samples."""
    updates = Updates(0, 1, [[gradient, 1.0, 4.0]] * 3, [0.1] * 3, passes, ["torch.float32"])
    draws = Draws(workers, False, False, "0" * 16, repeats * 200, "", "")
    return [(0.1, updates), (0.1, replace(draws, **more))]


@dataclass
class Script:
    """What one trial does. `samples` yields (seconds, value, Reading or event[, replica]) in order."""

    seconds: float
    samples: object = ()
    failure: Failure | None = None
    wait: float = 0.0  # before it starts
    before: list = field(default_factory=list)  # (seconds since submission, job name -> event)
    log: str = ""
    lines: object = ()  # (seconds, text), in order
    clock_error: float = 0.0
    exit_code: int = 0  # after `lines`


class ScriptedBackend(Backend):
    """`behave(record)` gives the Script for a trial's record."""

    def __init__(self, clock, store, behave):
        self.clock, self.store, self.behave = clock, store, behave
        self.jobs = {}
        self.runs, self.adopted = [], []
        self.most_at_once = 0

    def check(self, trial):
        return []

    def start(self, run, emit):
        number = int(run.workload.metadata["labels"][TRIAL_LABEL])
        script = self.behave(next(r for r in reversed(self.store.history) if r.number == number))
        self.jobs[run.job] = emit
        self.runs.append(run)
        self.most_at_once = max(self.most_at_once, len(self.jobs))
        self._play(run.job, self._timeline(run, script, self.clock.now()))

    def _timeline(self, run, script, submitted):
        for at, make in script.before:
            yield submitted + at, make(run.job)
        start, first = submitted + script.wait, run.workload.replica_names()[0]
        yield start, Started(run.job)
        if script.log:
            printed = []
            log = ReplicaLog(run, first, printed.append)
            log.write(script.log.encode(), 0.0)
            log.close()
            yield from ((start, event) for event in printed)
        if script.lines:
            yield from self._printed(run, script, start)
            return
        for at, value, *replica in script.samples:
            if isinstance(value, Timed | Inspected):
                yield start + at, replace(value, job=run.job, replica=first)
                continue
            if isinstance(value, Updates | Draws):
                yield start + at, Trained(run.job, value)
                continue
            reading = value if isinstance(value, Reading) else Reading(run.objective.name, value)
            yield start + at, Sample(run.job, replica[0] if replica else first, at, reading)
        yield (
            start + script.seconds,
            Ended(run.job, script.seconds, script.failure, clock_error=script.clock_error),
        )

    def _printed(self, run, script, start):
        """Through the real log reader. The run ends with its last line, or with a Failure in place of one."""
        events, at, failure = [], 0.0, script.failure
        log = ReplicaLog(run, run.workload.replica_names()[0], events.append)
        for at, text in script.lines:
            if isinstance(text, Failure):
                failure = text
                break
            if isinstance(text, Reading):
                events.append(Sample(run.job, run.workload.replica_names()[0], at, text, "probe"))
            elif isinstance(text, dict):  # a record of the probe's, in a trial that carries it
                log.replay(Part(b"", [json.dumps(text).encode()] * run.probe.get("meters", True)), at)
            else:
                log.replay(Part(text.encode(), []), at)
            yield from ((start + at, event) for event in events)
            events.clear()
        log.close()
        yield from ((start + at, event) for event in events)
        yield start + at, Ended(run.job, at, failure or log.diagnose(script.exit_code, False))

    def _play(self, job, timeline):
        time, event = next(timeline, (None, None))

        def send():
            if job in self.jobs:
                self.jobs[job](event)
                self._play(job, timeline)

        if event:
            self.clock.at(time, send)

    def adopt(self, run, emit):
        self.adopted.append(run.job)
        self.start(run, emit)

    def stop(self, job):
        self.jobs.pop(job)(Gone(job))

    def clean(self, keep=()):
        return []

    def close(self):
        pass


def simulated_store(folder, plan, job=None, *, on_disk=False):
    folder.mkdir(parents=True, exist_ok=True)
    facts = StudyRecord("0123456789ab", 0.0, Source(job or pytorchjob("python train.py")), plan)
    return StudyStore.create(folder, facts, None if on_disk else InMemoryStorage())


def simulated_loop(store, behave, **options):
    """The shipped loop on a scripted backend. Returns both."""
    backend = ScriptedBackend(FakeClock(), store, behave)
    return StudyLoop(store, backend, backend.clock, **options), backend
