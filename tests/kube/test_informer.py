import queue

import pytest

from kubectl_zentune.kube import errors
from kubectl_zentune.kube.informer import Handlers, Informer
from kubectl_zentune.kube.resources import PODS
from tests.kube.test_watching import PATH, event, listing, pod
from tests.support.api_server import hang, status, stream


class Caller:
    """Takes each notice in the test's own thread, so the informer's fields stand still between two."""

    def __init__(self, cluster, known):
        self.names, self.seen, self._inbox = set(known), [], queue.SimpleQueue()
        handlers = Handlers(
            key_of=lambda item: item["metadata"]["name"],
            known=lambda: self.names,
            on_change=lambda item: self._put("changed", item),
            on_relist=lambda item: self._put("relisted", item),
            on_delete=self._delete,
            on_status=lambda notice: self.seen.append(type(notice).__name__),
            deliver=self._inbox.put,
        )
        self.informer = Informer(cluster, PODS, "team", handlers)

    def _put(self, word, item):
        self.names.add(item["metadata"]["name"])
        self.seen.append(f"{word} {item['metadata']['name']}")

    def _delete(self, name, last_state):
        self.names.remove(name)
        self.seen.append(f"{'deleted' if last_state else 'missing'} {name}")

    def until(self, last):
        self.seen = []
        while last not in self.seen:
            self._inbox.get(timeout=30)()
        return self.seen


@pytest.fixture
def caller(cluster):
    made = Caller(cluster, known=["old", "a"])
    yield made
    made.informer.stop()


def test_what_was_deleted_unseen_is_told_after_each_list(server, caller):
    server.on("GET", PATH, listing(5, pod("a", 4), pod("b", 3)), listing(20, pod("b", 19)))
    server.on("WATCH", PATH, status(410), stream(event("DELETED", "b", 21), then=hang))
    caller.informer.start()
    assert caller.until("Listed") == ["Listing", "relisted a", "changed b", "missing old", "Listed"]
    assert caller.informer.synced
    assert caller.until("relisted b") == ["Listing", "relisted b"] and not caller.informer.synced
    assert caller.until("deleted b") == ["missing a", "Listed", "deleted b"] and not caller.names


def test_an_outage_shows_until_it_is_over_or_the_watch_has_ended(server, caller, monkeypatch):
    monkeypatch.setattr(errors, "DENIAL_SECONDS", 0.1)
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(503), stream(), status(403, 'User "u" cannot watch resource "pods"'))
    informer = caller.informer
    informer.start()
    caller.until("Interrupted")
    assert informer.outage.status == 503
    caller.until("Restored")
    assert informer.outage is None and informer.error is None
    caller.until("Refused")
    assert informer.outage is None and informer.error.status == 403
