"""One edit of the training pods serves every kind of job."""

import copy
import json

import pytest

from kubectl_zentune.model.errors import InputError
from tests.support.builders import runtime, trainjob
from tests.workloads.jobs import DATA, MAKERS, add_file, containers, env_of, pods, trial
from tests.workloads.trainjobs import mpi_runtime, resolved

JOBS = MAKERS | {
    f"Trainer {release}": lambda release=release, **fields: resolved(
        trainjob(), runtime(command=["bash", "-c", "torchrun train.py"], **fields), release
    )
    for release in ("2.1", "2.2")
}


@pytest.mark.parametrize("make", JOBS.values(), ids=JOBS)
def test_a_file_a_variable_and_a_wrapper_reach_every_pod_of_a_trial(make):
    job = make(**copy.deepcopy(DATA))
    before = copy.deepcopy((job.manifest, job.references))
    made = trial(job.with_training_pods(add_file))
    made.validate()
    assert (job.manifest, job.references) == before
    assert env_of(made)["NOTE"] == "$$(HOME)"
    for pod_set, pod, container in zip(made.pod_sets(), pods(made), containers(made), strict=True):
        assert pod_set.template["metadata"]["annotations"] == {"zentune/note": "score=7\n"}
        [item] = pod["volumes"][1]["downwardAPI"]["items"]
        assert item == {"path": "note", "fieldRef": {"fieldPath": "metadata.annotations['zentune/note']"}}
        assert {"name": "notes", "mountPath": "/notes", "readOnly": True} in container["volumeMounts"]
        assert container["command"] == ["env", "WRAPPED=1", "bash", "-c", "torchrun train.py"]


@pytest.mark.parametrize("make", JOBS.values(), ids=JOBS)
def test_an_edit_that_changes_nothing_leaves_the_manifest_as_it_is(make):
    job = make()
    assert json.dumps(job.with_training_pods(lambda pod: None).manifest) == json.dumps(job.manifest)


def test_mpi_workers_get_files_and_only_the_launcher_starts_the_program():
    job = resolved(trainjob("mpirun python train.py", numNodes=2), mpi_runtime(as_node=False))
    launcher, worker = containers(job.with_training_pods(add_file))
    assert "mpirun env NOTE='$$(HOME)' env WRAPPED=1 python train.py" in launcher["command"][-1]
    assert worker["command"] == ["/usr/sbin/sshd"] and not worker.get("env")
    assert launcher["volumeMounts"] == worker["volumeMounts"] != []


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (resolved(trainjob("true"), release="2.0"), "With Trainer 2.0"),
        (resolved(trainjob()), "has no command"),
        (MAKERS["PyTorchJob"](pod={"volumes": [{"name": "notes"}]}), "a volume named 'notes'"),
        (MAKERS["TrainJob"](volumeMounts=[{"name": "own", "mountPath": "/notes/"}]), "a volume at /notes"),
    ],
)
def test_an_edit_that_could_not_take_effect_is_refused(job, cause):
    with pytest.raises(InputError, match=cause):
        job.with_training_pods(add_file)
