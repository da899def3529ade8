"""The fence, with Python's own clients and with tools, against servers on loopback."""

import shutil
import sys

import pytest

from kubectl_zentune.probe.writes import is_allowed, is_read, write_by
from tests.probe.running import fence, reported, run_as_in_a_pod, run_fenced
from tests.support.recorder import certificate, recording

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="no curl")
ASK = """
import json, sys, urllib.request
def ask(method, url, body=None, **headers):
    request = urllib.request.Request(url, body, headers, method=method)
    return json.load(urllib.request.urlopen(request, timeout=20))
"""


@pytest.fixture(params=["plain", "tls"])
def server(request, tmp_path):
    own, trust = certificate(tmp_path) if request.param == "tls" else (None, {})
    with recording(own) as made:
        made.trust = trust
        yield made


def python(folder, code, *words, **options):
    return run_fenced(folder, sys.executable, "-c", ASK + code, *words, **options)


def test_writes_succeed_and_stay_while_reads_share_their_connection(tmp_path, server):
    code = """
import asyncio, urllib3
url, pool = sys.argv[1], urllib3.PoolManager(retries=False, timeout=20)
bodies = {"PUT": b"x" * 3_000_000, "POST": iter([b"a", b"b"]), "PATCH": b"", "DELETE": None}
for method, body in bodies.items():
    assert pool.request("GET", url + "/data").json() == {"real": True}
    assert pool.request(method, url + "/latest?signature=abc", body=body).status == 200
assert pool.request("POST", url + "/sts", body="Action=AssumeRole&x=1").json() == {"real": True}
with open(sys.executable, "rb") as file:
    ask("PUT", url + "/file", file)

async def send(*pieces):
    host, port = url.split("/")[2].split(":")
    reader, writer = await asyncio.open_connection(host, port, ssl=url.startswith("https") or None)
    for piece in pieces:
        writer.writelines([piece.replace("@", f"HTTP/1.1\\r\\nHost: {host}:{port}\\r\\n").encode()])
        await asyncio.sleep(0.01)
    assert (await asyncio.wait_for(reader.read(), 20)).startswith(b"HTTP/1.1 200")
asyncio.run(send("PUT /async @", "Content-Length: 4\\r\\n\\r\\n", "ab", "cd"))
asyncio.run(send("PUT /waits @Content-Length: 9\\r\\nExpect: 100-continue\\r\\n\\r\\n"))
"""
    _, held = python(tmp_path, code, server.url, env=server.trust)
    assert [each for each in server.seen if each[0] not in ("GET", "HEAD")] == [
        ("POST", "/sts", b"Action=AssumeRole&x=1")
    ]
    assert held == [
        *((method, f"{server.url}/latest") for method in ("PUT", "POST", "PATCH", "DELETE")),
        *(("PUT", f"{server.url}/{path}") for path in ("file", "async", "waits")),
    ]


def test_uploads_to_google_and_azure_get_the_statuses_that_their_protocols_name(tmp_path):
    code = """
import urllib3
def send(method, url, **headers):
    return urllib3.request(method, url, body=b"x", headers=headers, redirect=False)
session = send("POST", sys.argv[1] + "/upload/b?uploadType=resumable").headers["Location"]
print([send("PUT", session, **{"Content-Range": f"bytes 0-0/{size}"}).status for size in ("*", 1)])
print([send(method, sys.argv[1] + "/b", **{"x-ms-version": "1"}).status for method in ("PUT", "DELETE")])
"""
    with recording() as server:
        assert (python(tmp_path, code, server.url)[0], server.seen) == ("[308, 200]\n[201, 202]\n", [])


def test_google_and_azure_get_what_their_clients_check(tmp_path):
    code = """
import email, urllib3
url, azure = sys.argv[1], {"x-ms-version": "1"}
last = ask("PUT", url + "/b?uploadType=resumable&upload_id=1", b"x", **{"x-goog-hash": "crc32c=qTxfkw=="})
print(last["crc32c"], ask("POST", url + "/b/o/a/rewriteTo/b/o/c")["done"])
batch = urllib3.request("POST", url + "/batch/storage/v1", body="--a\\n\\nDELETE /o HTTP/1.1\\n" * 2)
parts = email.message_from_string(f"Content-Type: {batch.headers['Content-Type']}\\n\\n{batch.data.decode()}")
print([part.get_payload().split()[1] for part in parts.get_payload()])
print(urllib3.request("PUT", url + "/b?comp=metadata", headers=azure).status)
print(urllib3.request("PUT", url + "/b", headers=azure | {"x-ms-copy-source": "a"}).status)
"""
    with recording() as server:
        printed, _ = python(tmp_path, code, server.url)
    assert (printed, server.seen) == ("qTxfkw== True\n['204', '204']\n200\n202\n", [])


def test_googles_writers_over_grpc_are_refused(tmp_path):
    sources = {
        "storage_control_v2.py": "class StorageControlClient:\n def delete_folder(self, request): pass\n"
        "class StorageControlAsyncClient:\n def rename_folder(self, request): pass",
        "storage/asyncio/async_appendable_object_writer.py": "class AsyncAppendableObjectWriter:\n"
        " bucket_name = 'zonal'\n def open(self): pass",
    }
    for name, text in sources.items():
        (tmp_path / "google/cloud" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "google/cloud" / name).write_text(text)
    code = """
from contextlib import suppress
from google.cloud.storage_control_v2 import StorageControlAsyncClient
from google.cloud.storage.asyncio.async_appendable_object_writer import AsyncAppendableObjectWriter
with suppress(PermissionError):
    print(StorageControlAsyncClient().rename_folder(request={"name": "projects/_/buckets/prod/folders/a"}))
with suppress(PermissionError):
    print(AsyncAppendableObjectWriter().open())
"""
    assert python(tmp_path, code) == ("", [("PUT", "gs://prod"), ("PUT", "gs://zonal")])


def test_an_allowed_host_gets_the_whole_request(tmp_path, server):
    code = "assert ask('PUT', sys.argv[1] + '/a', b'x' * 100_000) == {'real': True}"
    assert python(tmp_path, code, server.url, env=server.trust, allow=[server.host])[1] == []
    assert server.seen == [("PUT", "/a", b"x" * 100_000)]


def test_an_allowed_proxy_does_not_open_the_hosts_behind_it(tmp_path):
    code = "ask('GET', 'http://bucket.invalid/a'); ask('PUT', 'http://bucket.invalid/a', b'x')"
    with recording() as proxy:
        _, held = python(tmp_path, code, env={"http_proxy": proxy.url}, allow=[proxy.host])
    assert (proxy.seen, held) == (
        [("GET", "http://bucket.invalid/a", b"")],
        [("PUT", "http://bucket.invalid/a")],
    )


def test_a_credential_in_a_path_is_not_told(tmp_path):
    with recording() as server:
        code = "ask('POST', sys.argv[1] + '/hook/' + 'aB3' * 9 + '/hunter22/epoch=1.pt', b'x')"
        _, held = python(tmp_path, code, server.url, env={"HOOK_TOKEN": "hunter22"})
    assert held == [("POST", f"{server.url}/hook/***/***/epoch=1.pt")]


def test_the_trials_own_server_is_free_and_its_relay_is_no_way_out(tmp_path):
    code = """
import socket, subprocess, threading
def serve(listener, handle):
    threading.Thread(target=lambda: handle(listener.accept()[0]), daemon=True).start()
    url = f"http://localhost:{listener.getsockname()[1]}/x"
    client = "import sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], method='PUT')).read(4))"
    subprocess.run([sys.executable, "-c", client, url], check=True)
def answer(client):
    client.recv(999)
    client.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: 4\\r\\n\\r\\nmine")
def relay(client):
    onward = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    onward.sendall(client.recv(999))
    client.sendall(onward.recv(9999))
serve(socket.create_server(("127.0.0.1", 0)), answer)
serve(socket.create_server(("127.0.0.1", 0)), relay)
"""
    with recording() as server:
        printed, held = python(tmp_path, code, server.server_port)
    assert (printed.split()[0], len(held), server.seen) == ("b'mine'", 1, [])


@needs_curl
def test_tools_are_held_however_they_are_started_and_still_download(tmp_path, server):
    script = tmp_path / "run.sh"
    script.write_text(f"""set -eo pipefail
trap 'curl -sX DELETE $1/trap' EXIT
curl -s $1/data
head -c 999999 /dev/zero | curl -sT - $1/piped
{sys.executable} -c "import os, subprocess
assert os.system('curl -sd x $1/system') == 0
subprocess.run(['{shutil.which("curl")}', '-T', 'run.sh', '$1/by-path'], check=True)"
! command -v ossutil
""")
    printed, held = run_fenced(tmp_path, "bash", script, server.url, env=server.trust)
    assert (printed, server.seen) == ('{"real": true}', [("GET", "/data", b"")])
    expected = [("PUT", "piped"), ("POST", "system"), ("PUT", "by-path"), ("DELETE", "trap")]
    assert held == [(method, f"{server.url}/{path}") for method, path in expected]


@needs_curl
@pytest.mark.parametrize("meters", [True, False])
def test_a_pods_own_shell_is_fenced_with_the_meters_and_without(tmp_path, meters):
    script = f'curl -sd x $0/shell; {sys.executable} -c "$1" $0/python'
    with recording() as server:
        argv = ("sh", "-c", script, server.url, ASK + "ask('PUT', sys.argv[1])")
        env = {"TMPDIR": str(tmp_path), "no_proxy": "127.0.0.1"}
        done = run_as_in_a_pod(tmp_path, *argv, env=env, settings=fence(tmp_path) | {"meters": meters})
    held = [each["address"] for each in reported(done.stderr).records if each["kind"] == "held"]
    assert (set(held), server.seen) == ({f"{server.url}/shell", f"{server.url}/python"}, [])


@pytest.mark.parametrize(
    ("method", "path", "content", "reads"),
    [
        ("PUT", "/latest/api/token", "", True),
        ("POST", "/tenant/oauth2/v2.0/token", "", True),
        ("POST", "/v1/projects/-/serviceAccounts/a:generateAccessToken", "", True),
        ("POST", "/", "Action=AssumeRoleWithWebIdentity&Version=1", True),
        ("POST", "/", "secretsmanager.GetSecretValue", True),
        ("POST", "/api/datasets/a/b/paths-info/main", "", True),
        ("POST", "/a/b.git/info/lfs/objects/batch", '{"operation": "download"}', True),
        ("POST", "/graphql", '{"query": "\\n query Viewer { id }"}', True),
        ("POST", "/v1/chat/completions", "", True),
        ("POST", "/", "DynamoDB_20120810.PutItem", False),
        ("POST", "/", "Action=SendMessage", False),
        ("POST", "/a/b.git/info/lfs/objects/batch", '{"operation": "upload"}', False),
        ("POST", "/graphql", '{"query": "mutation Upsert { id }"}', False),
        ("POST", "/bucket", "--part\r\n\r\ngrant_type=x", False),
        ("PUT", "/bucket/token", "", False),
        ("POST", "/bucket/score?uploads", "", False),
        ("POST", "/upload/b/bucket/o?uploadType=media&name=run/score", "", False),
        ("POST", "/update_weights_from_disk", "", False),
    ],
)
def test_a_read_may_be_a_post(method, path, content, reads):
    assert is_read(method, f"https://host.invalid{path}", content, aws_target=content) is reads


@pytest.mark.parametrize(
    ("command", "write"),
    [
        ("curl -fsSL -odata.tar https://h/a", None),
        ("curl -G -d q=1 https://h/a", None),
        ("curl -XPOST https://h/a -x http://proxy:1", ("POST", "https://h/a")),
        ("curl -sF file=@a h:80/a", ("POST", "http://h:80/a")),
        ("wget -T 5 -d https://h/a", None),
        ("wget --post-file=a https://h/a", ("POST", "https://h/a")),
        ("aws s3 cp s3://b/a -", None),
        ("aws s3 cp - s3://b/a", ("PUT", "s3://b/a")),
        ("s5cmd pipe s3://b/a", ("PUT", "s3://b/a")),
        ("gcloud storage rm gs://b/a", ("DELETE", "gs://b/a")),
        ("rclone sync /out :s3:b", ("PUT", ":s3:b")),
        ("mc cp /out/a store/b", ("PUT", "store/b")),
        ("mc cp store/b /tmp", None),
        ("rsync -a /a /b", None),
        ("kubectl -n a delete job b", ("POST", "kubectl delete")),
        ("kubectl get pods", None),
    ],
)
def test_a_command_line_shows_its_write(command, write):
    tool, *words = command.split()
    assert write_by(tool, words) == write


@pytest.mark.parametrize(
    ("pattern", "allows"),
    [
        ("*", True),
        ("A.corp", True),
        ("*.corp", True),
        ("a.corp:443", True),
        ("a.corp:80", False),
        ("corp", False),
    ],
)
def test_a_host_is_allowed_by_name_and_port(pattern, allows):
    assert is_allowed("https://me:a.corp@a.corp/corp", [pattern]) is allows
