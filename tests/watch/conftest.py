import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.watch.context import WatchScope
from kubectl_zentune.watch.status import Listener
from kubectl_zentune.watch.watcher import Scheduler
from tests.support.cluster import wait_until
from tests.watch.jobs import rule_set_of


class Watching(Listener):
    """A scheduler in a thread, and all that it said."""

    def __init__(self, home, rules, scope):
        self.events, self.now = [], None
        self.scheduler = Scheduler(
            connect(ConnectionOptions()), rule_set_of(rules), home, scope, self, time.time()
        )
        self._pool = ThreadPoolExecutor(1)
        self.future = self._pool.submit(self.scheduler.run)
        self.until("watching")

    def event(self, word, job, text):
        self.events.append((word, job.rpartition("/")[2], text))

    def overview(self, now):
        self.now = now

    def jobs(self, word):
        return [job for said, job, _ in self.events if said == word]

    def until(self, word, job=""):
        """The text of that event, once it has come."""

        def text():
            is_over = self.future.done()
            found = next((text for *head, text in self.events if head == [word, job]), None)
            assert found or not is_over, (self.future.result(), self.events)
            return found

        return wait_until(text, what=f"{word} {job}")

    def summary(self):
        summary = self.future.result(120)
        assert summary.fault is None
        return summary.document()

    def stop(self):
        self.scheduler.interrupt()
        self._pool.shutdown()


@pytest.fixture
def watching(fake, tmp_path):
    started = []

    def start(rules, namespace=None, **scope):
        started.append(Watching(tmp_path / "state", rules, WatchScope(namespace, **scope)))
        return started[-1]

    yield start
    for each in started:
        each.stop()
