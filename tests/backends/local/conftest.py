import queue
from itertools import count

import pytest

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.backends.local.backend import LocalBackend
from kubectl_zentune.model.events import Broken, Ended, Gone
from kubectl_zentune.workloads.kinds import workload_for


class Trial:
    def __init__(self, backend, manifest, folder):
        folder.mkdir()
        self._backend, self._folder, self._events = backend, folder, queue.SimpleQueue()
        self._run = TrialRun(workload_for(manifest), folder, None)
        backend.start(self._run, self._events.put)

    def wait_for(self, kind):
        while not isinstance(event := self._events.get(timeout=120), kind):
            assert not isinstance(event, Broken | Ended), event
        return event

    def stop(self):
        self._backend.stop(self._run.job)
        self.wait_for(Gone)

    def log(self, replica="worker-0"):
        path = self._folder / f"{replica}.log"
        return path.read_text() if path.exists() else ""

    def output(self):
        """The first worker's lines, once the trial has succeeded."""
        assert self.wait_for(Ended).failure is None, self.log()
        return self.log().splitlines()


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a manifest as a trial. All trials of a test share the backend that the first one made."""
    monkeypatch.chdir(tmp_path)
    backends, numbers = [], count()

    def start(manifest, *documents):
        if not backends:
            backends.append(LocalBackend(documents))
        return Trial(backends[0], manifest, tmp_path / f"trial-{next(numbers)}")

    yield start
    for backend in backends:
        backend.close()
