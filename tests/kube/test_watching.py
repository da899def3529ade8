import queue

import pytest

from kubectl_zentune.kube import errors, watching
from kubectl_zentune.kube.resources import PODS
from tests.support.api_server import drop, hang, status, stream

PATH = "/api/v1/namespaces/team/pods"


def pod(name, version):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def listing(version, *items):
    return {"metadata": {"resourceVersion": str(version)}, "items": list(items)}


def event(kind, name, version):
    return {"type": kind, "object": pod(name, version)}


@pytest.fixture
def notices_until(cluster):
    def run(last, silence=30.0):
        notices, seen = queue.SimpleQueue(), []
        watch = watching.Watch(cluster, PODS, "team", notices.put, silence=silence).start()
        while last not in seen:
            notice = notices.get(timeout=30)
            name = notice.item["metadata"]["name"] if hasattr(notice, "item") else ""
            seen.append(f"{type(notice).__name__} {name}".strip())
        watch.stop()
        return seen

    return run


@pytest.mark.parametrize("ending", [None, drop, hang], ids=["ends", "drops", "hangs silently"])
def test_a_watch_goes_on_from_the_last_version_with_no_new_list(server, notices_until, ending):
    server.on("GET", PATH, listing(5, pod("a", 4)))
    first = stream(event("ADDED", "b", 6), event("BOOKMARK", "", 9), then=ending)
    server.on("WATCH", PATH, first, stream(event("DELETED", "a", 10), then=hang))
    seen = notices_until("Deleted a", silence=1.0)
    changes = [each for each in seen if each not in ("Interrupted", "Restored")]
    assert changes == ["Listing", "Changed a", "Listed", "Changed b", "Deleted a"]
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
    seen = notices_until("Changed c")
    assert seen == ["Listing", "Changed a", "Listed", "Listing", "Changed b", "Listed", "Changed c"]
    assert server.seen("WATCH")[-1]["query"]["resourceVersion"] == "20"


def test_an_outage_is_told_once_and_so_is_its_end(server, notices_until):
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(503), status(429), drop, stream(event("ADDED", "a", 6), then=hang))
    assert notices_until("Changed a") == ["Listing", "Listed", "Interrupted", "Restored", "Changed a"]


def test_an_event_that_is_cut_in_two_comes_once_and_whole(server, notices_until):
    server.on("GET", PATH, listing(5))
    head, tail = b'{"type": "ADDED", "obj', b'ect": {"metadata": {"name": "a"}}}\n'
    server.on("WATCH", PATH, stream(head, then=drop), stream(head, tail, event("ADDED", "b", 7), then=hang))
    assert notices_until("Changed b").count("Changed a") == 1


def test_a_withdrawn_right_ends_the_watch(server, notices_until, monkeypatch):
    monkeypatch.setattr(errors, "DENIAL_SECONDS", 0.1)
    server.on("GET", PATH, listing(5))
    server.on("WATCH", PATH, status(403, 'User "u" cannot watch resource "pods"'))
    assert notices_until("Refused") == ["Listing", "Listed", "Interrupted", "Refused"]
