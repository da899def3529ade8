import copy
import os
import subprocess

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.pods.probe import FOLDER, add_probe
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import mpijob, trainjob
from tests.workloads.jobs import DATA, config_map, containers, env_of, pods, script_of, trial, tuned
from tests.workloads.trainjobs import mpi_runtime, resolved

MPIRUN = "mpirun -np 2 -x PATH python train.py"


def job(script=MPIRUN, references=(), **fields):
    return workload_for(mpijob(script, **fields), references)


def probed(source):
    return trial(source).with_training_pods(lambda pod: add_probe(pod, {}))


def test_a_variable_is_set_in_each_ranks_command():
    assert script_of(job().with_settings([Setting("env", "N", "7")])).endswith("PATH env N=7 python train.py")


def test_so_are_a_trials_own_variables_and_the_probe():
    made = probed(job())
    seen = made.program_view()
    assert seen.name == "train.py"
    assert (seen.env["WANDB_MODE"], seen.env["ZENITH_TUNE_TRIAL_ID"]) == ("disabled", "3")
    assert script_of(made).index("mpirun") < script_of(made).index(f"PYTHONUSERBASE={FOLDER}")
    [worker] = containers(made)
    assert FOLDER in [mount["mountPath"] for mount in worker["volumeMounts"]]
    assert worker["command"] == ["/usr/sbin/sshd", "-De"]


def test_an_mpirun_that_is_not_seen_is_told_to_pass_them_on():
    made = probed(job("./run.sh"))
    options = made.commands(None)[0].editor.inputs.files[env_of(made)["OMPI_MCA_mca_base_envar_file_prefix"]]
    assert {"-x WANDB_MODE", "-x PYTHONPATH", "-x ZENTUNE_PROBE"} <= set(options.splitlines())
    assert "shows no mpirun" in job("./run.sh").cautions()[0]
    assert job("./run.sh").locate("env", "N")[0].where.endswith("only if mpirun gets -x N")


@pytest.mark.parametrize(
    "source",
    [
        job(spec={"runLauncherAsWorker": True}),
        resolved(trainjob(MPIRUN, numNodes=2), mpi_runtime(as_node=True)),
    ],
    ids=["MPIJob", "TrainJob"],
)
def test_a_launcher_that_is_a_host_waits_until_its_own_name_is_known(source, tmp_path):
    made = probed(source)
    assert script_of(made).index("mpirun") < script_of(made).index(f"PYTHONUSERBASE={FOLDER}")
    tools = {
        "getent": 'echo "$2" >> asked; [ "$(wc -l < asked)" -gt 2 ] || exit 2',
        "sleep": "",
        "mpirun": "cat asked",
    }
    for name, text in tools.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "hosts").write_text("launcher.job slots=1\nworker-0.job slots=1\n")
    env = {"PATH": f"{tmp_path}:{os.defpath}", "OMPI_MCA_orte_default_hostfile": "hosts"}
    command = [word.replace("$$", "$") for word in made.entry_point().trainer["command"]]
    printed = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert printed.split() == ["launcher.job"] * 3 + ["worker-0.job"]


def test_an_output_on_a_volume_that_only_the_workers_mount_is_moved():
    made = trial(job(f"{MPIRUN} --output_dir /data/out", **copy.deepcopy(DATA)))
    assert script_of(made).endswith("--output_dir /zentune-scratch/data/out")
    assert "claim" not in str(made.templates()[0].template)


def test_a_key_of_a_file_that_only_the_workers_mount_reaches_them():
    fields = {
        "pod": {"volumes": [{"name": "conf", "configMap": {"name": "conf"}}]},
        "volumeMounts": [{"name": "conf", "mountPath": "/conf"}],
    }
    source = job(f"{MPIRUN} --config /conf/a.yaml", [config_map("conf", **{"a.yaml": "n: 1\n"})], **fields)
    made = trial(source.with_settings([Setting("key", "n", "4")]))
    assert "n: 4\n" in made.templates()[1].template["metadata"]["annotations"].values()


def test_a_trial_starts_its_launcher_once_and_its_workers_go_when_that_ends():
    spec = trial(job(spec={"runPolicy": {"cleanPodPolicy": "All", "ttlSecondsAfterFinished": 0}})).manifest[
        "spec"
    ]
    assert spec["launcherCreationPolicy"] == "WaitForWorkersReady"
    assert spec["runPolicy"] == {
        "cleanPodPolicy": "Running",
        "backoffLimit": 0,
        "schedulingPolicy": {"minAvailable": 2},
    }
    assert {each["restartPolicy"] for each in spec["mpiReplicaSpecs"].values()} == {"Never"}


@pytest.mark.parametrize("host", ["job-worker-0.job", "job-worker-0.job-worker"])
def test_a_workers_address_becomes_the_trials(host):
    assert script_of(trial(job(f"{MPIRUN} --peer tcp://{host}:1"))).endswith(
        "tcp://study-3-worker-0.study-3:1"
    )


def test_sizes_and_resources_are_the_workers():
    larger = tuned(job(), nodes=3, nproc=4, cpu=8)
    assert (larger.manifest["spec"]["slotsPerWorker"], len(pods(larger))) == (4, 1)
    assert script_of(larger).startswith("mpirun -np 12 ")
    assert "resources" not in larger.templates()[0].pod["containers"][0]


def test_the_launcher_alone_decides():
    assert job().is_finished(frozenset({"launcher-0"})) and not job().is_finished(
        frozenset({"worker-0", "worker-1"})
    )
    worker = {"name": "job-worker-1", "labels": {"training.kubeflow.org/job-role": "worker"}}
    assert job().replica_of({"metadata": worker}) == "worker-1"


def test_the_training_operators_mpijob_is_named_as_another_kind():
    with pytest.raises(InputError, match="v1, which the Training Operator runs, is not supported"):
        workload_for(mpijob() | {"apiVersion": "kubeflow.org/v1"}).validate()
