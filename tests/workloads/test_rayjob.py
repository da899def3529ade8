import pytest

from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.pods.probe import FOLDER, add_probe
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pod_template, rayjob
from tests.workloads.jobs import containers, trial, tuned

RUNTIME_ENV = 'pip: [torch]  # pinned elsewhere\nenv_vars:\n  SIZE: "1"\n'


def job(entrypoint="python train.py", **spec):
    return workload_for(rayjob(entrypoint, spec=spec))


def variables(workload):
    return read_documents(workload.manifest["spec"]["runtimeEnvYAML"], "")[0]["env_vars"]


def test_knobs_change_the_entry_point_and_the_runtime_environment_alone():
    source = job(runtimeEnvYAML=RUNTIME_ENV)
    edited = source.with_settings([Setting("env", "SIZE", "7"), Setting("flag", "bs", "4")])
    changes = {"entrypoint": "python train.py --bs 4", "runtimeEnvYAML": RUNTIME_ENV.replace("1", "7")}
    assert edited.manifest["spec"] == source.manifest["spec"] | changes


def test_a_value_that_the_submitters_shell_would_change_is_refused():
    with pytest.raises(InputError, match="the submitter's shell would expand it"):
        job().with_settings([Setting("env", "N", "$HOME")])


def test_the_probe_reaches_the_jobs_processes_and_not_rays_own():
    made = trial(job()).with_training_pods(lambda pod: add_probe(pod, {}))
    assert variables(made)["PYTHONPATH"].startswith(f"{FOLDER}:")
    assert variables(made)["WANDB_MODE"] == "disabled"
    [worker] = containers(made)
    assert FOLDER in [mount["mountPath"] for mount in worker["volumeMounts"]]
    assert "command" not in worker and "PYTHON" not in str(worker["env"])


def test_a_trial_shares_no_service_address_or_redis_and_its_cluster_goes_with_it():
    source = rayjob("python t.py", env={"RAY_ADDRESS": "other:6379"}, spec={"backoffLimit": 2})
    source["metadata"]["annotations"] = {"ray.io/ft-enabled": "true"}
    cluster = source["spec"]["rayClusterSpec"]
    cluster["gcsFaultToleranceOptions"] = {"redisAddress": "other:6379"}
    cluster["headGroupSpec"]["headService"] = {"metadata": {"name": "other"}}
    cluster["workerGroupSpecs"][0]["rayStartParams"]["address"] = "other:6379"
    made = trial(workload_for(source)).manifest
    assert "other" not in str(made) and "ft-enabled" not in str(made)
    assert (made["spec"]["shutdownAfterJobFinishes"], made["spec"]["backoffLimit"]) == (True, 0)


def test_a_job_with_no_submitter_gets_one_that_passes_its_whole_script():
    spec = trial(job("cd app && python t.py", submissionMode="HTTPMode")).manifest["spec"]
    assert (spec["submissionMode"], spec["entrypoint"]) == ("K8sJobMode", "bash -c 'cd app && python t.py'")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"clusterSelector": {"ray.io/cluster": "shared"}}, "existing Ray cluster"),
        ({"submissionMode": "InteractiveMode"}, "does not run spec.entrypoint"),
        ({"submitterPodTemplate": pod_template("ray job submit -- x")}, "does not run spec.entrypoint"),
        ({"runtimeEnvYAML": "env_vars: [N]"}, "env_vars in spec.runtimeEnvYAML must be a mapping"),
    ],
)
def test_what_a_trial_could_not_own_or_edit_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        job(**spec).validate()


def test_a_groups_bounds_follow_its_replicas():
    larger = tuned(job(), **{"spec.rayClusterSpec.workerGroupSpecs.0.replicas": 5})
    assert [each.replicas for each in larger.computing_sets()] == [5]


def test_a_worker_has_no_index_so_it_may_be_any_of_its_group():
    labels = {"ray.io/node-type": "worker", "ray.io/group": "worker"}
    assert job().replica_choices({"metadata": {"labels": labels}}) == ["worker-0", "worker-1"]
    assert job().replica_of({"metadata": {"labels": {"job-name": "job"}}}) == "submitter-0"


@pytest.mark.parametrize(
    ("deployment", "ray", "phase"),
    [
        ("Running", "FAILED", "active"),
        ("Failed", "FAILED", "failed"),
        ("Complete", "FAILED", "failed"),  # before KubeRay 1.1
        ("Complete", "STOPPED", "failed"),
        ("Complete", "SUCCEEDED", "succeeded"),
    ],
)
def test_its_state_is_in_two_fields_and_no_conditions(deployment, ray, phase):
    status = {"jobDeploymentStatus": deployment, "jobStatus": ray}
    assert workload_for(rayjob() | {"status": status}).state().phase == phase
