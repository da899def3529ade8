import os
import secrets
import shutil

import pytest

from tests.support.cluster import Namespace, wait_until
from tests.support.fake_cluster import FakeCluster
from tests.support.paths import TORCHRUN
from tests.support.plugin import Plugin


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    programs = {"browser": shutil.which("chromium"), "pytorch": TORCHRUN}
    missing = [name for name, path in programs.items() if not (path or os.environ.get("CI_REQUIRES_ALL"))]
    left_out = [item for item in items if any(map(item.get_closest_marker, missing))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    for item in items:
        if "kubeconfig" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)


@pytest.fixture(scope="session")
def kubeconfig():
    if path := os.environ.get("ZENTUNE_TEST_KUBECONFIG"):
        return path
    if os.environ.get("CI_REQUIRES_ALL"):
        pytest.fail("ZENTUNE_TEST_KUBECONFIG is not set, and CI may not skip a cluster test")
    pytest.skip("no cluster: set ZENTUNE_TEST_KUBECONFIG")


@pytest.fixture
def namespace(kubeconfig):
    made = Namespace(kubeconfig, f"test-{secrets.token_hex(4)}")
    made.kubectl("create", "namespace", made.name)
    wait_until(lambda: made.kubectl("get", "serviceaccount", "default", check=False))
    yield made
    made.kubectl("delete", "namespace", made.name, "--wait=false", check=False)


@pytest.fixture
def plugin(tmp_path):
    made = Plugin(tmp_path)
    yield made
    for process in made.started:
        process.kill()
        process.wait()


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """An API server in memory, which the default kubeconfig names."""
    cluster = FakeCluster()
    monkeypatch.setenv("KUBECONFIG", cluster.kubeconfig(tmp_path / "kubeconfig"))
    monkeypatch.setenv("ZENTUNE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    yield cluster
    cluster.close()
