"""The fence with the real clients of buckets, hubs and trackers, which only meet servers that start here."""

import re
import socket
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.probe.running import run_fenced
from tests.support.cluster import wait_until
from tests.support.paths import CLIENTS
from tests.support.recorder import certificate, recording

pytestmark = pytest.mark.clients
PROGRAMS = Path(__file__).with_name("clients")
QUIET = {
    "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_TOKEN": "test",
    "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1", "WANDB_ERROR_REPORTING": "false",
    "WANDB_API_KEY": "local-" + "0" * 40,
}  # fmt: skip


def run(folder, program, url, trust):
    env = QUIET | trust | {"PYTHONPATH": f"{CLIENTS}/python", "HOME": str(folder)}
    env |= {"HF_ENDPOINT": url, "WANDB_BASE_URL": url, "PYTHONPYCACHEPREFIX": f"{CLIENTS}/compiled"}
    return run_fenced(folder, sys.executable, PROGRAMS / program, url, env=env)


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def ask(url, method="GET", body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        suppress(OSError),
        opener.open(urllib.request.Request(url, body, method=method), timeout=20) as reply,
    ):
        return reply.read() or b"done"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """SeaweedFS, with a bucket that anyone may write to. Gives its address by scheme, and whom to trust."""
    folder = tmp_path_factory.mktemp("s3")
    own, trust = certificate(folder)
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip([*names, "s3.port.https"], free_ports(len(names) + 1), strict=True))
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-s3.cert.file={own}", f"-s3.key.file={own}"]
    options += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-s3.port.iceberg=0"]
    (folder / "s3.json").write_text(ANYONE)
    argv = [f"{CLIENTS}/server/bin/weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", *options]
    with (folder / "log").open("w") as log, subprocess.Popen(argv, cwd=folder, stderr=log) as server:
        try:
            url = f"http://127.0.0.1:{ports['s3.port']}"
            wait_until(lambda: server.poll() is not None or ask(f"{url}/prod", "PUT"))
            assert ask(f"{url}/prod/latest", "PUT", b"real"), (folder / "log").read_text()
            yield {"http": url, "https": f"https://127.0.0.1:{ports['s3.port.https']}"}, trust
        finally:
            server.kill()


ANYONE = """{"identities": [
    {"name": "anonymous", "actions": ["Admin", "Read", "Write", "List"]},
    {"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": "test", "secretKey": "test"}]}
]}"""
WRITTEN = {
    "buckets.py": {"latest", "parts", "copy", "prod", "piped", "streamed"},
    "native.py": {"table", "set", "copied", "latest", "prod", "crt", "loop"},
}


def test_a_real_bucket_is_read_and_stays_as_it_was(tmp_path, s3):
    urls, trust = s3
    for scheme, program in [("http", "buckets.py"), ("https", "buckets.py"), ("http", "native.py")]:
        _, held = run(tmp_path, program, urls[scheme], trust)
        assert {address.rpartition("/")[2] for _, address in held} == WRITTEN[program]
        assert re.findall(rb"<Key>(.*?)</Key>", ask(f"{urls['http']}/prod")) == [b"latest"]
        assert b"<Upload>" not in ask(f"{urls['http']}/prod?uploads")
        assert ask(f"{urls['http']}/prod/latest") == b"real"


def respond(_method, path):
    if "/paths-info/" in path:
        return 200, [{"type": "file", "path": "old", "size": 4, "oid": "1"}]
    if path.startswith("/api/models/me/model"):
        return 200, {"id": "me/model", "sha": "1"}
    return 404, {"error_code": "RESOURCE_DOES_NOT_EXIST"}


@pytest.mark.parametrize("has_tls", [False, True])
def test_trackers_and_the_hub_get_only_reads_and_the_program_goes_on(tmp_path, has_tls):
    own, trust = certificate(tmp_path)
    with recording(own if has_tls else None, respond) as server:
        printed, held = run(tmp_path, "trackers.py", server.url, trust)
    assert server.unsafe == [("POST", "/api/models/me/model/paths-info/main")]
    assert "W&B's API is held\nXet is held" in printed
    paths = {address.removeprefix(server.url) for _, address in held}
    assert {"/api/2.0/mlflow/runs/log-metric", "/graphql", "/api/models/me/model/commit/main"} <= paths
