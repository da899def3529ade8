import socket
import threading
import time
import traceback

import pytest
import trustme

from kubectl_zentune.kube import cluster as cluster_module
from kubectl_zentune.kube import errors
from kubectl_zentune.kube.objects import PODS
from kubectl_zentune.model.errors import ClusterError
from tests.support.api_server import drop, hang, inline, status, stream

PATH = "/api/v1/namespaces/team/pods"
POD = {"metadata": {"name": "a", "uid": "1", "labels": {"study": "ours"}}}
DENIED = 'pods is forbidden: User "u" cannot list resource "pods" in API group "" in the namespace "team"'
PASSING = {
    "429": status(429),
    "500": status(500),
    "503": status(503),
    "a proxy's page": lambda call: call.reply(b"<html>Bad Gateway</html>", 502),
    "no reply": drop,
    "half a reply": stream(b'{"metadata"', then=drop),
}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(cluster_module, "_RETRY_SECONDS", 1.0)


@pytest.mark.parametrize("fault", PASSING)
def test_a_read_outlasts_a_passing_fault(server, cluster, fault):
    server.on("GET", f"{PATH}/a", PASSING[fault], PASSING[fault], POD)
    assert cluster.get(PODS, "team", "a") == POD


@pytest.mark.parametrize("fault", PASSING)
def test_a_create_that_went_through_unseen_is_told_as_a_conflict(server, cluster, fault):
    server.on("POST", PATH, PASSING[fault], status(409, "already exists"))
    with pytest.raises(ClusterError, match="already exists") as caught:
        cluster.create(PODS, "team", POD)
    assert caught.value.status == 409


def test_retry_after_is_obeyed(server, cluster):
    server.on("POST", PATH, status(429, Retry_After=1), POD)
    began = time.monotonic()
    assert cluster.create(PODS, "team", POD) == POD
    assert time.monotonic() - began >= 1


@pytest.mark.parametrize("code", [400, 403, 422])
def test_a_refusal_is_not_repeated_and_keeps_the_servers_words(server, cluster, code):
    server.on("POST", PATH, status(code, "policy says no"))
    with pytest.raises(ClusterError, match="policy says no") as caught:
        cluster.create(PODS, "team", POD)
    assert (caught.value.status, len(server.calls)) == (code, 1)


def test_a_list_is_read_page_by_page(server, cluster):
    server.on("GET", PATH, {"items": [POD], "metadata": {"continue": "next"}}, {"items": [POD, POD]})
    assert [item["kind"] for item in cluster.list(PODS, "team", "a=b")] == ["Pod"] * 3
    assert [call["query"].get("continue") for call in server.calls] == [None, "next"]


@pytest.mark.parametrize(("answer", "deleted"), [({}, True), (status(404), False), (status(409), False)])
def test_a_delete_names_the_very_object(server, cluster, answer, deleted):
    server.on("DELETE", f"{PATH}/a", answer)
    assert cluster.delete(PODS, "team", "a", uid="1") is deleted
    assert server.calls[0]["body"]["preconditions"] == {"uid": "1"}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (status(404, "404 page not found"), "does not serve Pod.*\n.*install the operator"),
        (status(403, DENIED), "cannot list.*\n.*role-tune.yaml"),
        (status(401), "did not accept your credentials.*\nLog in"),
        (status(503, "etcd is down"), "503: etcd is down"),
        (b"<html>Welcome to the hotel</html>", "does not answer as a Kubernetes API server"),
        (drop, "the connection was lost"),
        (stream(b"{", then=drop), "the connection was lost"),
        (hang, "did not answer in time.*\n.*VPN"),
    ],
)
def test_a_lasting_fault_names_its_cause_and_the_next_step(server, connect_as, answer, words):
    server.on("GET", PATH, answer)
    cluster = connect_as({"token": "s3cret-token"}, request_timeout=1 if answer is hang else None)
    with pytest.raises(ClusterError, match=words):
        list(cluster.list(PODS, "team"))


def test_a_closed_port_is_named(connect_as):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"https://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(
            ClusterError, match=f"Cannot reach the API server at {address}: Connection refused"
        ):
            connect_as({}, {"server": address}).get(PODS, "team", "a")


def test_an_untrusted_server_gets_no_request(server, connect_as):
    cluster = connect_as(
        {"token": "s3cret-token"}, {"certificate-authority-data": inline(trustme.CA().cert_pem)}
    )
    with pytest.raises(errors.UntrustedError, match="not trusted"):
        cluster.get(PODS, "team", "a")
    assert not server.calls


@pytest.mark.parametrize("code", [400, 401, 403, 500])
def test_a_token_that_the_server_echoes_reaches_no_error_or_log(server, cluster, caplog, code):
    caplog.set_level("DEBUG")
    server.on("GET", f"{PATH}/a", lambda call: status(code, f"bad {call.headers['Authorization']}")(call))
    with pytest.raises(ClusterError, match=r"\[hidden\]") as caught:
        cluster.get(PODS, "team", "a")
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text + repr(vars(cluster))
    assert "s3cret-token" not in shown


def test_an_outage_is_waited_out_however_long_single_calls_give_up(server, cluster):
    cluster.retry_seconds = 0
    server.on("GET", f"{PATH}/a", *[status(503)] * 5, POD)
    told = []
    assert (
        errors.retry_until_answered(lambda: cluster.get(PODS, "team", "a"), threading.Event(), told.append)
        == POD
    )
    assert [error.status for error in told] == [503] * 5


def test_a_denial_is_borne_only_briefly(server, cluster, monkeypatch):
    server.on("GET", f"{PATH}/a", status(403, DENIED), POD, status(403, DENIED))
    assert errors.retry_until_answered(lambda: cluster.get(PODS, "team", "a"), threading.Event()) == POD
    monkeypatch.setattr(errors, "DENIAL_SECONDS", 0.1)
    with pytest.raises(ClusterError, match="cannot list"):
        errors.retry_until_answered(lambda: cluster.get(PODS, "team", "a"), threading.Event())
