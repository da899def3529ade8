import os
import subprocess
import sys
from pathlib import Path

import pytest

from kubectl_zentune.backends.local.backend import LocalBackend
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Ended
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.paths import ROOT, TORCHRUN

CONFIG = {
    "kind": "ConfigMap",
    "metadata": {"name": "config"},
    "data": {"MODE": "fast", "run.sh": "echo mounted > /scratch/note; cat /scratch/note"},
}
MEET = """
import os, socket, time
address, rank = (os.environ['MASTER_ADDR'], int(os.environ['MASTER_PORT'])), os.environ['RANK']
if rank == '0':
    peer = socket.create_server(address).accept()[0]
    print('met', peer.recv(9).decode(), 'of', os.environ['WORLD_SIZE'], 'at', *address)
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.02)
    peer.send(rank.encode())
"""
ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group('gloo')
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print('total', int(total))
dist.destroy_process_group()
"""


def test_replicas_meet_on_loopback_and_parallel_trials_on_their_own_ports(start):
    trials = [start(pytorchjob(["python", "-c", MEET], name, master=True)) for name in "ab"]
    assert [trial.wait_for(Ended).failure for trial in trials] == [None, None]
    meetings, ports = zip(*(trial.log("master-0").rsplit(maxsplit=1) for trial in trials), strict=True)
    assert set(meetings) == {"met 1 of 2 at 127.0.0.1"}
    assert len(set(ports)) == 2


@pytest.mark.pytorch
def test_a_two_replica_gloo_job_trains(start, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(TORCHRUN).parent}:{os.environ['PATH']}")
    Path("train.py").write_text(ALL_REDUCE)
    trial = start(pytorchjob("torchrun --nproc_per_node=1 train.py", master=True))
    assert "total 3" in trial.output()
    assert "total 3" in trial.log("master-0")


def test_variables_expand_as_in_kubernetes(start, monkeypatch):
    monkeypatch.setenv("OUTSIDE", "x")
    words = ["$(B)", "$$(A)", "$(OUTSIDE)", "$(RANK)", "$(C)"]
    job = pytorchjob(["printf", "%s\\n"], args=words, env={"A": "a", "B": "$(A)-$(C)", "C": "c"}, master=True)
    trial = start(job)
    trial.output()
    assert trial.log("master-0").split() == ["a-$(C)", "$(A)", "$(OUTSIDE)", "0", "c"]


def test_variables_come_from_config_maps_fields_and_resources(start):
    job = pytorchjob("echo $X_MODE $KEY $POD $CPUS", resources={"limits": {"cpu": "500m"}})
    container = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    container["envFrom"] = [{"configMapRef": {"name": "config"}, "prefix": "X_"}]
    container["env"] = [
        {"name": "KEY", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "MODE"}}},
        {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
        {"name": "CPUS", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu"}}},
    ]
    assert start(job, CONFIG).output() == ["fast fast job-worker-0 1"]


def test_mounts_are_folders_of_the_trial_that_go_with_it(start):
    job = pytorchjob(
        "cat /scratch/init; sh /etc/job/run.sh; cat /etc/mode; echo; echo $OUT; echo /scratchy a/scratch",
        env={"OUT": "/scratch/out"},
        volumeMounts=[
            {"name": "config", "mountPath": "/etc/job"},
            {"name": "config", "mountPath": "/etc/mode", "subPath": "MODE"},
            {"name": "scratch", "mountPath": "/scratch"},
        ],
        pod={
            "volumes": [
                {"name": "config", "configMap": {"name": "config"}},
                {"name": "scratch", "emptyDir": {}},
            ],
            "initContainers": [
                {
                    "name": "prepare",
                    "command": ["sh", "-c", "echo prepared > /work/init"],
                    "volumeMounts": [{"name": "scratch", "mountPath": "/work"}],
                }
            ],
        },
    )
    *lines, out, others = start(job, CONFIG).output()
    assert lines == ["prepared", "mounted", "fast"]
    assert others == "/scratchy a/scratch"
    assert out.endswith("/scratch/out") and out != "/scratch/out"
    assert not Path(out).parent.exists()


def test_the_jobs_own_host_names_and_fixed_ports_are_made_local(start):
    job = pytorchjob("echo --master_addr=job-master-0 --master_port=23456; echo $MASTER_PORT", master=True)
    flags, port = start(job).output()
    assert flags == f"--master_addr=127.0.0.1 --master_port={port}"


def python_in(folder, modules):
    """A Python that is not ours, and has only `modules`."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    for module in modules:
        (next(folder.glob("lib/*/site-packages")) / f"{module}.py").touch()
    return folder / "bin"


@pytest.mark.parametrize("shell", ["-c", "-lc"])
@pytest.mark.parametrize(
    ("modules", "activated", "is_theirs"), [([], False, False), ([], True, True), (["torch"], False, True)]
)
def test_python_is_the_users_if_it_can_train_and_else_ours(
    start, tmp_path, monkeypatch, shell, modules, activated, is_theirs
):
    monkeypatch.setenv("PATH", f"{python_in(tmp_path / 'theirs', modules)}:/usr/bin:/bin")
    monkeypatch.delenv("CONDA_DEFAULT_ENV", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "theirs") if activated else "")
    script = "for p in python python3; do $p -c 'import sys; print(sys.prefix)'; done"
    job = pytorchjob(["bash", shell, script], env={"PATH": "/opt/image/bin:/usr/bin"})
    assert start(job).output() == [str(tmp_path / "theirs") if is_theirs else sys.prefix] * 2


def test_in_a_bundle_the_plugin_supervises_and_keeps_its_libraries_to_itself(start, tmp_path, monkeypatch):
    plugin = tmp_path / "kubectl-zentune"
    main = f"import runpy; runpy.run_path('{ROOT}/plugin-manifest/launcher.py', run_name='__main__')"
    plugin.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{main}" "$@"\n')
    plugin.chmod(0o700)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(plugin))
    monkeypatch.setenv("LD_LIBRARY_PATH", "/bundle")
    monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", "/theirs")
    assert start(pytorchjob("echo $LD_LIBRARY_PATH $PATH")).output() == [f"/theirs {os.environ['PATH']}"]


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        (pytorchjob(["no-such-program"]), "'no-such-program', which is not an executable"),
        (pytorchjob([], args=["--x"]), "has no command"),
        (pytorchjob(envFrom=[{"configMapRef": {"name": "absent"}}]), "ConfigMap 'absent'"),
        (pytorchjob(resources={"limits": {"nvidia.com/gpu": 2}}), "needs 2 GPUs, and this machine has 1"),
    ],
    ids=range(4),
)
def test_a_job_that_cannot_run_here_is_refused_before_any_trial(job, problem, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with pytest.raises(InputError, match=problem):
        LocalBackend().check(workload_for(job))
