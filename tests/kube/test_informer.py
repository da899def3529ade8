import queue

import pytest

from kubectl_zentune.kube import errors
from kubectl_zentune.kube.informer import Informer
from kubectl_zentune.kube.objects import PODS
from tests.support.api_server import drop, hang, status, stream

PATH = "/api/v1/namespaces/team/pods"


def pod(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def listing(version, *items):
    return {"metadata": {"resourceVersion": str(version)}, "items": list(items)}


def event(kind, name, version):
    return {"type": kind, "object": pod(name, version)}


class Caller:
    """Takes each notice in the test's own thread, so the informer's fields stand still between two."""

    def __init__(self, cluster, known=(), silence=30.0):
        self.names, self.seen, self._inbox = set(known), [], queue.SimpleQueue()
        self.informer = Informer(
            cluster,
            PODS,
            "team",
            self._inbox.put,
            on_change=self._put,
            on_delete=self._delete,
            on_status=lambda status: self.seen.append(status),
            key_of=lambda item: item["metadata"]["name"],
            keys=set(known),
            silence=silence,
        )

    def _put(self, item):
        self.names.add(item["metadata"]["name"])
        self.seen.append(f"changed {item['metadata']['name']}")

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


@pytest.fixture
def notices_until(cluster):
    def run(last, silence=30.0):
        caller = Caller(cluster, silence=silence)
        caller.informer.start()
        seen = caller.until(last)
        caller.informer.stop()
        return seen

    return run


@pytest.mark.parametrize("ending", [None, drop, hang], ids=["ends", "drops", "hangs silently"])
def test_a_watch_goes_on_from_the_last_version_with_no_new_list(server, notices_until, ending):
    server.on("GET", PATH, listing(5, pod("a", 4)))
    first = stream(event("ADDED", "b", 6), event("BOOKMARK", "", 9), then=ending)
    server.on("WATCH", PATH, first, stream(event("DELETED", "a", 10), then=hang))
    seen = notices_until("deleted a", silence=1.0)
    changes = [each for each in seen if each not in ("interrupted", "restored")]
    assert changes == ["listing", "changed a", "listed", "changed b", "deleted a"]
    assert [call["query"]["resourceVersion"] for call in server.seen("WATCH")[:2]] == ["5", "9"]


@pytest.mark.parametrize(
    "expiry",
    [
        stream({"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}),
        status(410),
        status(504, "Timeout: Too large resource version: 5, current: 2"),
    ],
)
def test_an_expired_watch_lists_again(server, notices_until, expiry):
    server.on("GET", PATH, listing(5, pod("a", 4)), listing(20, pod("b", 19)))
    server.on("WATCH", PATH, expiry, stream(event("MODIFIED", "c", 21), then=hang))
    seen = notices_until("changed c")
    assert seen == [
        "listing",
        "changed a",
        "listed",
        "listing",
        "changed b",
        "missing a",
        "listed",
        "changed c",
    ]
    assert server.seen("WATCH")[-1]["query"]["resourceVersion"] == "20"


def test_an_outage_is_told_once_and_so_is_its_end(server, notices_until):
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(503), status(429), drop, stream(event("ADDED", "a", 6), then=hang))
    assert notices_until("changed a") == ["listing", "listed", "interrupted", "restored", "changed a"]


def test_an_event_that_is_cut_in_two_comes_once_and_whole(server, notices_until):
    server.on("GET", PATH, listing(5))
    head, tail = b'{"type": "ADDED", "obj', b'ect": {"metadata": {"name": "a"}}}\n'
    server.on("WATCH", PATH, stream(head, then=drop), stream(head, tail, event("ADDED", "b", 7), then=hang))
    assert notices_until("changed b").count("changed a") == 1


def test_a_withdrawn_right_ends_the_watch(server, notices_until, monkeypatch):
    monkeypatch.setattr(errors, "DENIAL_SECONDS", 0.1)
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(403, 'User "u" cannot watch resource "pods"'))
    assert notices_until("refused") == ["listing", "listed", "interrupted", "refused"]


def test_what_was_deleted_unseen_is_told_after_each_list(server, caller):
    server.on("GET", PATH, listing(5, pod("a", 4), pod("b", 3)), listing(20, pod("b", 19)))
    server.on("WATCH", PATH, status(410), stream(event("DELETED", "b", 21), then=hang))
    caller.informer.start()
    assert caller.until("listed") == ["listing", "changed a", "changed b", "missing old", "listed"]
    assert caller.informer.synced
    assert caller.until("changed b") == ["listing", "changed b"] and not caller.informer.synced
    assert caller.until("deleted b") == ["missing a", "listed", "deleted b"] and not caller.names


def test_an_outage_shows_until_it_is_over_or_the_watch_has_ended(server, caller, monkeypatch):
    monkeypatch.setattr(errors, "DENIAL_SECONDS", 0.1)
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(503), stream(), status(403, 'User "u" cannot watch resource "pods"'))
    informer = caller.informer
    informer.start()
    caller.until("interrupted")
    assert informer.outage.status == 503
    caller.until("restored")
    assert informer.outage is None and informer.error is None
    caller.until("refused")
    assert informer.outage is None and informer.error.status == 403
