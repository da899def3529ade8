import json
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from kubectl_zentune.kube.auth import credentials, kubeconfig
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError, ZentuneError
from tests.support.api_server import authority, status

VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def answering(server):
    server.on("GET", "/version", {})


@pytest.fixture
def login(tmp_path):
    """A user whose exec plugin gives these credentials, one for each run."""

    def make(*statuses):
        replies = [
            json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": s}) for s in statuses
        ]
        (tmp_path / "replies").write_text("\n".join(replies) + "\n")
        script = f"cd {tmp_path}; echo >> runs; head -n $(wc -l < runs) replies | tail -n 1"
        return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script]}}

    return make


def expiring(seconds):
    return {"expirationTimestamp": datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()}


def tokens(server):
    return [call["headers"]["Authorization"].removeprefix("Bearer ") for call in server.calls]


def test_an_expired_exec_token_is_renewed_and_a_short_lived_one_is_kept(server, connect_as, login):
    user = login({"token": "one", **expiring(-1)}, {"token": "two", **expiring(240)}, {"token": "three"})
    cluster = connect_as(user)
    for _ in range(3):
        cluster.get_path("/version")
    assert tokens(server) == ["one", "two", "two"]


def test_many_threads_that_meet_a_401_cause_one_new_login(server, connect_as, login):
    server.on(
        "GET", "/version", lambda c: status(401)(c) if "one" in c.headers["Authorization"] else c.reply({})
    )
    cluster = connect_as(login({"token": "one"}, {"token": "two"}, {"token": "three"}))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(cluster.get_path, ["/version"] * 8)) == [{}] * 8
    assert set(tokens(server)) == {"one", "two"}


def test_a_failing_plugin_is_run_again_only_after_a_pause(server, connect_as, login, monkeypatch):
    cluster = connect_as(login({}, {"token": "two"}))
    for _ in range(3):
        with pytest.raises(ZentuneError, match="printed no ExecCredential"):
            cluster.get_path("/version")
    monkeypatch.setattr(credentials, "_FAILED_LOGIN_SECONDS", 0.0)
    cluster.get_path("/version")
    assert tokens(server) == ["two"]


def test_an_exec_certificate_is_renewed(server, connect_as, login):
    def certificate(name):
        made = authority().issue_cert("user.test", common_name=name)
        pair = made.cert_chain_pems[0], made.private_key_pem
        return {"clientCertificateData": pair[0].bytes().decode(), "clientKeyData": pair[1].bytes().decode()}

    cluster = connect_as(login(certificate("one") | expiring(-1), certificate("two")))
    cluster.get_path("/version")
    cluster.get_path("/version")
    assert [call["client"] for call in server.calls] == ["one", "two"]


def test_a_rotated_token_file_is_read_again(server, connect_as, tmp_path):
    server.on("GET", "/version", {}, status(401), {})
    (tmp_path / "token").write_text("one\n")
    cluster = connect_as({"tokenFile": "token"})
    cluster.get_path("/version")
    (tmp_path / "token").write_text("two\n")
    cluster.get_path("/version")
    assert tokens(server) == ["one", "one", "two"]


def test_a_new_login_in_the_kubeconfig_is_taken_up(server, connect_as):
    server.on("GET", "/version", status(401), {})
    cluster = connect_as({"token": "one"})
    connect_as({"token": "two"})
    cluster.get_path("/version")
    assert tokens(server) == ["one", "two"]


def running(*argv):
    return {
        "exec": {"apiVersion": VERSION, "command": argv[0], "args": argv[1:], "installHint": "Get it here."}
    }


@pytest.mark.parametrize(
    ("user", "words"),
    [
        (running("sh", "-c", "echo s3cret-token; exit 3"), "exit code 3.*\nLog in"),
        (running("echo", '{"status": {"token": "s3cret-token"'), "printed no ExecCredential"),
        (running(f"{sys.executable}-missing"), "cannot be run.*\nGet it here"),
        ({"token": "s3cret-token\nmore"}, "characters that no token has"),
        ({"tokenFile": "missing"}, "Cannot read the token file"),
        (
            {"client-certificate-data": "AAAA", "client-key-data": "s3cret-token"},
            "certificates or key|base64",
        ),
    ],
)
def test_a_failed_login_sends_nothing_and_shows_no_secret(server, connect_as, user, words):
    with pytest.raises(ZentuneError, match=words) as caught:
        connect_as(user).get_path("/version")
    assert "s3cret-token" not in "".join(traceback.format_exception(caught.value))
    assert not server.calls


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("users: [{user: {token: s3cret-token]", "not a valid kubeconfig"),
        ("- s3cret-token", "not a valid kubeconfig"),
        ("kind: Pod", "not a valid kubeconfig"),
        ("", "No kubeconfig names a cluster.*\n.*--backend local"),
        ("contexts: [{name: prod}]", "no current context.*\n.*prod"),
        ("{current-context: prd, contexts: [{name: prod}]}", "no context named 'prd'.*\nDid you mean 'prod'"),
    ],
)
def test_a_bad_kubeconfig_is_bad_input(tmp_path, text, words):
    (tmp_path / "config").write_text(text)
    with pytest.raises(InputError, match=words) as caught:
        connect(ConnectionOptions(kubeconfig=str(tmp_path / "config")))
    assert "s3cret-token" not in "".join(traceback.format_exception(caught.value))


def test_in_a_pod_the_service_account_is_used_unless_a_kubeconfig_names_a_cluster(
    server, connect_as, tmp_path, monkeypatch
):
    (tmp_path / "token").write_text("pods-token\n")
    (tmp_path / "namespace").write_text("home")
    authority().cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    inside = connect(ConnectionOptions())
    inside.get_path("/version")
    connect_as({"token": "own-token"}).get_path("/version")
    assert (inside.namespace, tokens(server)) == ("home", ["pods-token", "own-token"])
