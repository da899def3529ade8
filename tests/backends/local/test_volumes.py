"""A job's volume that exists on this machine is as safe from a trial as it is on a cluster."""

import subprocess
import sys

import pytest

from kubectl_zentune.backends.local import supervisor
from kubectl_zentune.backends.local.backend import LocalBackend
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Ended
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob

HAS_NAMESPACES = subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0
WRITERS = "echo new > a; rm -f b; mv c d; sed -i s/old/new/ e; mkdir f; echo new > open/g; cat a"


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "data/open").mkdir(parents=True)
    for name in "abce":
        (tmp_path / "data" / name).write_text("old\n")
    return tmp_path / "data"


def job_on(volume, script):
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in ("data", "open")]
    mounts = [
        {"name": "data", "mountPath": str(volume), "readOnly": True},
        {"name": "open", "mountPath": str(volume / "open")},
    ]
    return pytorchjob(script, pod={"volumes": volumes}, volumeMounts=mounts, workingDir=str(volume))


def files_in(volume):
    return {str(path.relative_to(volume)): path.read_text() for path in volume.rglob("*") if path.is_file()}


def run_supervisor_after(monkeypatch, tmp_path, lines):
    """Stands for another system, or another user of this one."""
    start = f"import runpy\nown = runpy.run_path({supervisor.__file__!r})['run_if_asked'].__globals__\n"
    (tmp_path / "supervisor.py").write_text(f"{start}{lines}\nown['run_if_asked']()")
    monkeypatch.setattr(supervisor, "__file__", str(tmp_path / "supervisor.py"))


ONLY_AS_A_USER = """
libc = own['_libc']
own['_libc'] = lambda name, *given: libc(name, *((-1,) if given == (own['_CLONE_NEWNS'],) else given))
"""


@pytest.mark.skipif(not HAS_NAMESPACES, reason="the system allows no user namespace")
@pytest.mark.parametrize("system", ["", ONLY_AS_A_USER], ids=["as-it-is", "user-namespace"])
def test_no_program_changes_a_read_only_volume(start, volume, monkeypatch, tmp_path, system):
    run_supervisor_after(monkeypatch, tmp_path, system)
    before = files_in(volume)
    trial = start(job_on(volume, WRITERS))
    assert trial.wait_for(Ended).failure.reason == "read-only"
    assert trial.log().splitlines()[-1] == "old"
    assert files_in(volume) == before | {"open/g": "new\n"}
    (volume / "a").write_text("the user still can")


@pytest.mark.skipif(sys.platform != "linux", reason="stands for a Linux that refuses namespaces")
def test_a_system_that_cannot_protect_a_volume_runs_nothing(start, volume, monkeypatch, tmp_path):
    run_supervisor_after(monkeypatch, tmp_path, "own['_CLONE_NEWNS'] = own['_CLONE_NEWUSER'] = -1")
    before, job = files_in(volume), job_on(volume, WRITERS)
    with pytest.raises(InputError, match=r"(?s)could change your files.*--writable"):
        LocalBackend().check(workload_for(job))
    assert "could change your files" in start(job).wait_for(Ended).failure.message
    assert files_in(volume) == before
