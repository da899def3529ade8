import os
import secrets
import shutil
from collections import Counter
from functools import cache

import pytest

from tests.support.cluster import Namespace, wait_until
from tests.support.fake_cluster import FakeCluster
from tests.support.paths import CLIENTS, TORCHRUN
from tests.support.plugin import Plugin

CONTROLLERS = {
    "jobset": "jobsets.jobset.x-k8s.io",
    "mpi_operator": "mpijobs.kubeflow.org",
    "kuberay": "rayjobs.ray.io",
}


def markers_left_out():
    """Those whose program this machine lacks."""
    programs = {"gpu": shutil.which("nvidia-smi")}
    if not os.environ.get("CI_REQUIRES_ALL"):
        programs |= {"browser": shutil.which("chromium"), "pytorch": TORCHRUN, "clients": CLIENTS}
    return [marker for marker, path in programs.items() if not path]


@cache
def controllers_left_out():
    """The markers of those that the test cluster lacks. CI has none of them."""
    path = os.environ.get("ZENTUNE_TEST_KUBECONFIG")
    if not path:
        return []  # every cluster test is skipped
    names = Namespace(path, "default").kubectl("api-resources", "-o", "name", check=False).split()
    return [marker for marker, resource in CONTROLLERS.items() if resource not in names]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    missing = markers_left_out() + controllers_left_out()
    left_out = [item for item in items if any(map(item.get_closest_marker, missing))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]
    for item in items:
        if "kubeconfig" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("CI_REQUIRES_ALL") and item.get_closest_marker("cluster"):
        report.outcome = "failed"
        report.longrepr = f"CI may not skip a cluster test. {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    skips = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skips)
    lines = [f"{count} skipped: {reason}" for reason, count in reasons.most_common()]
    lines += [f"all marked `{marker}`: its program is not installed" for marker in markers_left_out()]
    lines += [
        f"all marked `{marker}`: the cluster lacks that controller" for marker in controllers_left_out()
    ]
    if lines:
        terminalreporter.section("left out")
        terminalreporter.line("\n".join(lines))


@pytest.fixture(scope="session")
def kubeconfig():
    path = os.environ.get("ZENTUNE_TEST_KUBECONFIG")
    if path:
        return path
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
