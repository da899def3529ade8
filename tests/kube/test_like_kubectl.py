"""One table says which request each kubeconfig leads to. It holds for us and for real kubectl."""

import json
import os
import select
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress

import pytest

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.kube.objects import PODS
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ZentuneError
from tests.support.api_server import authority, kubeconfig_text

VERSION = "client.authentication.k8s.io/v1"
CREDENTIAL = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": "%s"}})
NO_CA = {"certificate-authority-data": None}
FLAGS = {"as_user": "as", "as_groups": "as-group"}


def file(name="a", user=None, cluster=None, **options):
    return {"name": name, "user": user or {"token": name}, "cluster": cluster or {}, **options}


def plugin(command, *args, **more):
    return {
        "exec": {"apiVersion": VERSION, "interactiveMode": "Never", "command": command, "args": args} | more
    }


def sent(token="a", namespace="default", **more):
    return {"Authorization": token and f"Bearer {token}", "namespace": namespace} | more


# The files of $KUBECONFIG, the flags, and the request that follows; None for a refusal with no request.
CASES = {
    "the first file's current context wins": ([file("a"), file("b")], {}, sent("a")),
    "a later file may give it": ([file("a", current=False), file("b")], {}, sent("b")),
    "the first entry of a name wins": ([file("a"), file("a", {"token": "z"}, namespace="z")], {}, sent("a")),
    "empty and missing files are skipped": (["", None, file("b")], {}, sent("b")),
    "the context's namespace": ([file(namespace="team")], {}, sent(namespace="team")),
    "-n": ([file(namespace="team")], {"namespace": "other"}, sent(namespace="other")),
    "--context": ([file("a"), file("b", namespace="team")], {"context": "b"}, sent("b", "team")),
    "an unknown --context": ([file()], {"context": "z"}, None),
    "--user": ([file("a"), file("b")], {"user": "b"}, sent("b")),
    "an unknown --cluster": ([file()], {"cluster": "z"}, None),
    "--kubeconfig hides the variable": ([file("a"), file("b")], {"kubeconfig": "configs/1"}, sent("b")),
    "a missing --kubeconfig": ([file()], {"kubeconfig": "missing"}, None),
    "--token": ([file()], {"token": "flag"}, sent("flag")),
    "tokenFile and --token": ([file(user={"tokenFile": "token"})], {"token": "flag"}, sent("from-file")),
    "tokenFile beside its kubeconfig": ([file(user={"tokenFile": "token"})], {}, sent("from-file")),
    "tokenFile and token": ([file(user={"tokenFile": "token", "token": "a"})], {}, sent("from-file")),
    "a missing tokenFile": ([file(user={"tokenFile": "missing"})], {}, None),
    "impersonation": (
        [file(user={"token": "a", "as": "ann", "as-groups": ["x", "y"], "as-user-extra": {"k": ["v"]}})],
        {},
        sent(**{"Impersonate-User": "ann", "Impersonate-Group": "x,y", "Impersonate-Extra-K": "v"}),
    ),
    "--as": (
        [file(user={"token": "a", "as": "ann"})],
        {"as_user": "bo", "as_groups": ("x", "y"), "as_uid": "7"},
        sent(**{"Impersonate-User": "bo", "Impersonate-Group": "x,y", "Impersonate-Uid": "7"}),
    ),
    "--as-group alone": ([file()], {"as_groups": ("x",)}, None),
    "an exec plugin beside its kubeconfig": (
        [file(user=plugin("./login", env=[{"name": "WHO", "value": "me"}]))],
        {},
        sent("me"),
    ),
    "an exec plugin that fails": ([file(user=plugin("false"))], {}, None),
    "an exec plugin that prints nonsense": ([file(user=plugin("echo", "hello"))], {}, None),
    "an exec plugin that is not installed": ([file(user=plugin("./missing"))], {}, None),
    "--token spares the exec plugin": ([file(user=plugin("false"))], {"token": "flag"}, sent("flag")),
    "a client certificate": (
        [file(user={"client-certificate": "user.pem", "client-key": "user.pem"})],
        {},
        sent(None, client="ann"),
    ),
    "an authority's file": ([file(cluster=NO_CA | {"certificate-authority": "ca.pem"})], {}, sent()),
    "no authority": ([file(cluster=NO_CA)], {}, None),
    "--insecure-skip-tls-verify": ([file()], {"insecure_skip_tls_verify": True}, sent()),
    "tls-server-name": ([file(cluster={"tls-server-name": "api.test"})], {}, sent()),
    "a wrong tls-server-name": ([file(cluster={"tls-server-name": "other.test"})], {}, None),
    "proxy-url, whatever NO_PROXY says": ([file(cluster={"proxy-url": "PROXY"})], {}, sent(proxied=True)),
}


class Tunnel(socketserver.StreamRequestHandler):
    """A proxy that leads to the test's server alone."""

    def handle(self):
        while self.rfile.readline().strip():
            pass
        self.server.used = True
        with socket.create_connection(self.server.target) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[ready].sendall(data)


@pytest.fixture
def proxy(server):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as made:
        made.daemon_threads, made.target, made.used = True, server.server_address, False
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


@pytest.fixture
def request_of(server, proxy, tmp_path, monkeypatch):
    def run(client, files, flags):
        folder = tmp_path / "configs"
        folder.mkdir()
        (folder / "token").write_text("from-file\n")
        (folder / "login").write_text(f"#!/bin/sh\nprintf '{CREDENTIAL}' $WHO")
        (folder / "login").chmod(0o700)
        authority().cert_pem.write_to_path(folder / "ca.pem")
        user = authority().issue_cert("user.test", common_name="ann")
        user.private_key_and_cert_chain_pem.write_to_path(folder / "user.pem")
        for number, each in enumerate(files):
            if each is not None:
                text = each and kubeconfig_text(**each | {"cluster": server.entry | each["cluster"]})
                address = f"http://127.0.0.1:{proxy.server_address[1]}"
                (folder / str(number)).write_text(text.replace('"PROXY"', f'"{address}"'))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(f"configs/{n}" for n in range(len(files))))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        serve_pods(server)
        client(flags)
        if not server.calls:
            return None
        last = server.calls[-1]
        names = [name.title() for name in last["headers"] if name.startswith("Impersonate")]
        found = {name: ",".join(last["headers"].get_all(name)) for name in names}
        found |= {"Authorization": last["headers"]["Authorization"], "namespace": last["path"].split("/")[4]}
        return found | {k: v for k, v in (("client", last["client"]), ("proxied", proxy.used)) if v}

    return run


def serve_pods(server):
    pods = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["list"]}
    server.on("GET", "/api", {"kind": "APIVersions", "versions": ["v1"]})
    server.on("GET", "/apis", {"kind": "APIGroupList", "apiVersion": "v1", "groups": []})
    server.on("GET", "/api/v1", {"kind": "APIResourceList", "groupVersion": "v1", "resources": [pods]})


def ours(flags):
    with suppress(ZentuneError):
        cluster = connect(ConnectionOptions(**flags))
        list(cluster.list(PODS, cluster.namespace))


def kubectl(flags):
    words = [
        f"--{FLAGS.get(name, name.replace('_', '-'))}={value}"
        for name, values in flags.items()
        for value in (values if isinstance(values, tuple) else [values])
    ]
    subprocess.run(["kubectl", "get", "pods", *words], stdin=subprocess.DEVNULL, capture_output=True)


@pytest.mark.parametrize("case", CASES)
def test_we_send_the_request(request_of, case):
    files, flags, expected = CASES[case]
    assert request_of(ours, files, flags) == expected


@pytest.mark.usefixtures("kubeconfig")  # where there is a test cluster, there is kubectl
@pytest.mark.parametrize("case", CASES)
def test_kubectl_sends_the_same(request_of, case):
    files, flags, expected = CASES[case]
    assert request_of(kubectl, files, flags) == expected
