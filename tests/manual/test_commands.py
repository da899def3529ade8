"""The commands of the README and of the start page, run as they are written."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support.builders import IMAGE
from tests.support.cluster import wait_until
from tests.support.manual import DOCS, README, commands_on
from tests.support.paths import ROOT

INSTALL, *START = commands_on(DOCS / "start.md")
QUICKSTART, TEST = (command for command in commands_on(README) if not command.startswith("kubectl "))


def run(command, folder, env):
    done = subprocess.run(["sh", "-c", command], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_two_pages_share_the_commands_that_are_run_only_once():
    assert QUICKSTART.startswith(f"{INSTALL} && ")
    assert set(commands_on(README)) - {QUICKSTART, TEST} <= set(START)


@pytest.mark.skipif(not os.environ.get("CI_REQUIRES_ALL"), reason="it installs packages, so only CI runs it")
@pytest.mark.timeout(900)
def test_the_readmes_two_commands_work_in_a_clone_with_no_cluster(plugin, tmp_path):
    """It runs beside other tests, since the first must end `improved` on a busy machine."""
    clone = tmp_path / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    env = {name: value for name, value in plugin.env.items() if not re.match("ZENTUNE_TEST|CI_|PYTEST", name)}
    env["PIP_COMPILE"] = "false"  # compiling all of the Kubernetes client takes longer than the study
    assert "Improved: " in run(QUICKSTART, clone, env)
    assert " passed" in run(TEST, clone, env | {"PYTEST_ADDOPTS": "tests/manual/test_pages.py"})


@pytest.mark.timed
@pytest.mark.timeout(900)
def test_the_start_page_ends_with_an_updated_file_and_leaves_nothing(plugin, namespace):
    before = re.sub(r"image: \S+", f"image: {IMAGE}", (ROOT / "examples/first-job.yaml").read_text())
    (plugin.folder / "examples").mkdir()
    plugin.write("examples/first-job.yaml", before)
    shutil.copy(namespace.kubeconfig, plugin.env["KUBECONFIG"])
    run(f"kubectl config set-context --current --namespace {namespace.name}", plugin.folder, plugin.env)

    output = "".join(run(command, plugin.folder, plugin.env) for command in START)

    assert "input, at /scripts/train.py:18" in output and "Improved: " in output
    workers = plugin.json("show")["best"]["params"]["num-workers"]
    assert workers > 0
    assert (plugin.folder / "notes.yaml").read_text() == before.replace("workers=0]", f"workers={workers}]")
    assert "Improved" in (plugin.folder / "report.html").read_text()
    wait_until(lambda: not namespace.items("jobs,pods"))
