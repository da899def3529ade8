import pytest

from kubectl_zentune import PyTorchJob
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from tests.support.builders import pytorchjob


def test_a_job_is_a_copy_with_the_mapping_protocol():
    manifest = pytorchjob()
    job = PyTorchJob(manifest)
    job.set_name("other")["extra"] = 1
    PyTorchJob(job).set_name("third")
    job.to_dict()["metadata"]["name"] = "fourth"
    assert manifest == pytorchjob()
    assert (job.get_name(), job.pop("extra"), set(job), len(job)) == ("other", 1, set(manifest), 4)
    assert "other" in repr(job)


@pytest.mark.parametrize(
    "bad", [{}, {"spec": {}}, {"spec": {"pytorchReplicaSpecs": {"Worker": {}}}}, "job", None]
)
def test_a_bad_structure_is_a_value_error(bad):
    with pytest.raises(ValueError):
        PyTorchJob(bad)


def test_a_setter_touches_one_replica_even_where_yaml_shared_them():
    manifest = pytorchjob(env={"A": "0"})
    roles = manifest["spec"]["pytorchReplicaSpecs"]
    roles["Master"] = roles["Worker"]
    job = PyTorchJob(manifest).set_env("A", 1).set_env("B", "2").set_command(["x"]).set_worker_replicas(3)
    assert (job.get_env_list(), job.get_command(), job.get_worker_replicas()) == (
        {"A": "1", "B": "2"},
        ["x"],
        3,
    )
    assert job["spec"]["pytorchReplicaSpecs"]["Master"] == roles["Master"]


def test_getters_give_none_or_a_default_when_unset():
    manifest = pytorchjob()
    del manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"]
    job = PyTorchJob(manifest)
    assert [job.get_env("A"), job.get_command("Master"), job.get_tuning_config()] == [None] * 3
    assert (job.get_worker_replicas(), job.has_tuning_config(), job.get_status()) == (1, False, "Unknown")


def test_the_annotation_and_the_status_are_read():
    manifest = pytorchjob() | {
        "status": {"conditions": [{"type": t, "status": "True"} for t in ("Succeeded", "Failed")]}
    }
    manifest["metadata"]["annotations"] = {CONFIG_ANNOTATION: "n_trials: 3"}
    job = PyTorchJob(manifest)
    assert (job.get_tuning_config(), job.get_status()) == ({"n_trials": 3}, "Failed")
