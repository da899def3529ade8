"""A TrainJob resolved against its runtime, and its knobs."""

import json

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import replicated_job, runtime, trainjob
from tests.workloads.jobs import config_map, containers, env_of, pods, tuned
from tests.workloads.trainjobs import RELEASES, mpi_runtime, patch, resolved

GPUS = {"limits": {"nvidia.com/gpu": 4, "memory": "8Gi"}}


def trainer_after(job, *setting):
    return job.with_settings([Setting(*setting)]).manifest["spec"]["trainer"]


def test_the_jobs_fields_replace_the_runtimes_and_variables_merge_by_name():
    base = runtime(command=["a"], args=["b"], env=[{"name": "A", "value": "1"}, {"name": "B", "value": "1"}])
    job = resolved(trainjob(["c"], image="mine", env={"C": "2", "A": "2"}), base)
    assert [containers(job)[0][key] for key in ("image", "command", "args")] == ["mine", ["c"], ["b"]]
    assert list(env_of(job).items()) == [("A", "2"), ("B", "1"), ("C", "2")]


def test_an_empty_list_of_args_takes_the_runtimes_away():
    job = resolved(trainjob(args=[]), runtime(command=["python", "t.py"], args=["--amp"]))
    assert job.program_view().flags == {}
    assert trainer_after(job, "env", "A", "1") == {"args": [], "env": [{"name": "A", "value": "1"}]}


@pytest.mark.parametrize(
    ("release", "limits"), [("2.0", {"cpu": 2}), ("2.2", {"cpu": 2}), ("2.3", GPUS["limits"] | {"cpu": 2})]
)
def test_resources_merge_only_from_2_3_on(release, limits):
    job = resolved(trainjob(resourcesPerNode={"limits": {"cpu": 2}}), runtime(resources=GPUS), release)
    assert containers(job)[0]["resources"] == {"limits": limits}


@pytest.mark.parametrize("release", RELEASES)
def test_each_releases_overrides_reach_the_pod(release):
    change = {
        "nodeSelector": {"b": "2"},
        "tolerations": [{"key": "new"}],
        "containers": [{"name": "node", "volumeMounts": [{"name": "w", "mountPath": "/w"}]}],
    }
    pod = {"nodeSelector": {"a": "1"}, "tolerations": [{"key": "old"}]}
    base = runtime(pod=pod, volumeMounts=[{"name": "v", "mountPath": "/v"}])
    job = resolved(trainjob(spec=patch(change, release)), base, release)
    job.validate()
    assert (pods(job)[0]["nodeSelector"], pods(job)[0]["tolerations"]) == (
        {"a": "1", "b": "2"},
        [{"key": "new"}],
    )
    assert [mount["name"] for mount in containers(job)[0]["volumeMounts"]] == ["v", "w"]
    assert f"Trainer {release}" in job.details()[0]


@pytest.mark.parametrize(
    ("base", "trainer", "expected"),
    [
        (runtime(policy={"numNodes": 3, "torch": {}}), {}, {"node": 3}),
        (runtime(policy={"numNodes": 3, "torch": {}}), {"numNodes": 2}, {"node": 2}),
        (mpi_runtime(as_node=True), {"numNodes": 3}, {"launcher": 1, "node": 2}),
        (mpi_runtime(as_node=False), {"numNodes": 3}, {"launcher": 1, "node": 3}),
    ],
)
def test_pods_are_counted_as_trainer_counts_them(base, trainer, expected):
    job = resolved(trainjob(**trainer), base)
    assert [(each.name, each.replicas) for each in job.pod_sets()] == list(expected.items())


def test_an_mpi_job_ends_with_its_launcher_and_is_not_run_locally():
    job = resolved(trainjob("mpirun python t.py", numNodes=3), mpi_runtime(as_node=True))
    assert job.is_finished(frozenset({"launcher-0"})) and not job.is_finished(frozenset({"node-0", "node-1"}))
    tuned = job.with_settings([Setting("env", "A", "1")])
    assert tuned.manifest["spec"]["trainer"]["command"][-1] == "mpirun env A=1 python t.py"  # on every node
    hidden = resolved(trainjob("bash run.sh", numNodes=3), mpi_runtime(as_node=True))
    assert "-x A" in hidden.locate("env", "A")[0].where
    with pytest.raises(InputError, match="on a cluster"):
        job.local_replicas(1)


def test_an_initializer_gets_the_jobs_settings_and_does_not_train():
    base = runtime(replicated_job("model-initializer", "model-initializer"), replicated_job())
    asked = {"initializer": {"model": {"storageUri": "hf://m", "secretRef": {"name": "token"}}}}
    job = resolved(trainjob(spec=asked, numNodes=2), base)
    first = job.pod_sets()[0]
    assert first.container is None and job.replica_names() == ["node-0", "node-1"]
    assert first.template["spec"]["containers"][0]["env"] == [{"name": "STORAGE_URI", "value": "hf://m"}]
    assert [each.name for each in job.needed_objects()] == ["torch", "token"]


@pytest.mark.parametrize(
    ("group", "part", "expected"),
    [
        ("labels", "node", "node-10"),
        ("annotations", "node", "node-10"),
        ("labels", "model-initializer", None),
    ],
)
def test_a_pods_rank_is_its_completion_index(group, part, expected):
    metadata = {"labels": {"jobset.sigs.k8s.io/replicatedjob-name": part}, "annotations": {}}
    metadata[group]["batch.kubernetes.io/job-completion-index"] = "10"
    assert resolved(trainjob(numNodes=11)).replica_of({"metadata": metadata}) == expected


@pytest.mark.parametrize(
    ("conditions", "suspend", "phase"),
    [
        ({"Complete": "True"}, False, "succeeded"),
        ({"Failed": "True", "Suspended": "True"}, True, "failed"),
        ({"Suspended": "False", "Failed": "False"}, False, "active"),
        ({}, True, "suspended"),
    ],
)
def test_the_state_needs_no_runtime(conditions, suspend, phase):
    status = {"conditions": [{"type": name, "status": holds} for name, holds in conditions.items()]}
    assert workload_for(trainjob(spec={"suspend": suspend}) | {"status": status}).state().phase == phase


@pytest.mark.parametrize(
    ("inherited", "setting", "expected"),
    [
        (
            {"command": ["python", "t.py", "--bs=8"]},
            ("flag", "bs", "4"),
            {"command": ["python", "t.py", "--bs=4"]},
        ),
        ({"command": ["python", "t.py"], "args": ["--bs", 8]}, ("flag", "bs", "4"), {"args": ["--bs", "4"]}),
        (
            {"command": ["python", "t.py"], "args": ["--amp"]},
            ("switch", "amp", "false"),
            {"command": ["python"], "args": ["t.py"]},
        ),
        (
            {"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]},
            ("env", "A", "2"),
            {"env": [{"name": "A", "value": "2"}]},
        ),
        (
            {"command": ["sh", "-c", "export A=1; python t.py"]},
            ("env", "A", "2"),
            {"command": ["sh", "-c", "export A=2; python t.py"]},
        ),
        (
            {"command": ["torchrun", "--nnodes=1", "t.py"]},
            ("field", "nodes", "4"),
            {"numNodes": 4, "command": ["torchrun", "--nnodes=4", "t.py"]},
        ),
        ({"command": ["torchrun", "t.py"]}, ("field", "nproc", "4"), {"numProcPerNode": 4}),
        ({"command": ["torchrun", "t.py"]}, ("field", "spec.trainer.numNodes", "4"), {"numNodes": 4}),
        (
            {"resources": GPUS},
            ("field", "memory", "16Gi"),
            {"resourcesPerNode": {"limits": {"nvidia.com/gpu": 4, "memory": "16Gi"}}},
        ),
        (
            {"resources": GPUS},
            ("field", "spec.trainer.resourcesPerNode.limits.cpu", "2"),
            {"resourcesPerNode": {"limits": GPUS["limits"] | {"cpu": 2}}},
        ),
        (
            {},
            ("field", "gpu", "2"),
            {"resourcesPerNode": {s: {"nvidia.com/gpu": 2} for s in ("requests", "limits")}},
        ),
    ],
)
def test_a_knob_takes_from_the_runtime_what_it_must_and_no_more(inherited, setting, expected):
    assert trainer_after(resolved(trainjob(), runtime(**inherited)), *setting) == expected


def test_a_gpu_limit_of_the_runtime_follows_the_jobs_request():
    job = resolved(trainjob(resourcesPerNode={"requests": {"nvidia.com/gpu": 4}}), runtime(resources=GPUS))
    resources = containers(tuned(job, gpu=2))[0]["resources"]
    assert resources["requests"]["nvidia.com/gpu"] == resources["limits"]["nvidia.com/gpu"] == 2


def test_torchtunes_command_stays_the_one_that_trainer_looks_for():
    job = resolved(trainjob(["tune", "run"]))
    assert trainer_after(job, "arg", "batch_size", "4") == {
        "command": ["tune", "run"],
        "args": ["batch_size=4"],
    }


@pytest.mark.parametrize(
    ("release", "inherited", "own", "nproc"),
    [
        ("2.3", {"requests": {"cpu": "2500m"}, "limits": {"cpu": 8}}, None, "3"),
        ("2.3", GPUS, None, "auto"),
        ("2.3", GPUS, {"limits": {"cpu": 6}}, "6"),
        ("2.3", None, None, "1"),
        ("2.0", None, {"requests": {"cpu": 2}, "limits": {"cpu": 8}}, "8"),
        ("2.0", {"limits": {"cpu": 8}}, None, "auto"),
    ],
)
def test_processes_follow_resources_as_in_trainer(release, inherited, own, nproc):
    job = resolved(trainjob(resourcesPerNode=own), runtime(resources=inherited), release)
    assert job.local_replicas(1)[0].operator_env["PET_NPROC_PER_NODE"] == nproc


@pytest.mark.parametrize(("trainer", "is_said"), [({}, True), ({"numProcPerNode": 1}, False)])
def test_the_plan_says_when_cpus_decide_the_number_of_processes(trainer, is_said):
    where = resolved(trainjob("torchrun t.py", **trainer)).locate("field", "cpu")[0].where
    assert ("a process of its own" in where) == is_said


@pytest.mark.parametrize(("release", "expected"), [("2.1", "auto"), ("2.3", None)])
def test_an_automatic_nproc_is_written_as_the_release_takes_it(release, expected):
    job = resolved(trainjob("torchrun t.py", numProcPerNode=2), release=release)
    assert trainer_after(job, "field", "nproc", "auto").get("numProcPerNode") == expected


@pytest.mark.parametrize(
    ("job", "setting", "words"),
    [
        (resolved(trainjob("torchrun t.py")), ("env", "PET_MASTER_PORT", "1"), "set by the operator"),
        (resolved(trainjob("torchrun t.py")), ("field", "nproc", "gpu"), "since Trainer 2.2"),
        (resolved(trainjob("python t.py")), ("field", "nproc", "2"), "would do nothing"),
        (
            resolved(trainjob("torchrun t.py"), runtime(policy={"jax": {}})),
            ("field", "nproc", "2"),
            "no torch",
        ),
        (
            resolved(trainjob(), runtime(policy={"jax": {}})),
            ("env", "JAX_PROCESS_ID", "2"),
            "by the operator",
        ),
        (resolved(trainjob()), ("flag", "bs", "2"), "no command or args"),
        (resolved(trainjob()), ("field", "spec.runtimeRef.name", "x"), "same in every trial"),
        (resolved(trainjob()), ("field", "spec.trainer.numNode", "2"), "numNodes"),
        (resolved(trainjob(["tune", "run"])), ("arg", "output_dir", "x"), "from the runtime alone"),
        (resolved(trainjob(["python", *"x" * 127])), ("flag", "bs", "2"), "allows 128"),
        (resolved(trainjob(), mpi_runtime(as_node=False)), ("field", "gpu", "2"), "'launcher' alone"),
        (resolved(trainjob(numNodes=2), mpi_runtime(as_node=True)), ("field", "nodes", "1"), "run as two"),
        (workload_for(trainjob()), ("flag", "bs", "2"), "'torch' for its command"),
        (workload_for(trainjob("python t.py")), ("field", "cpu", "2"), "'torch' for its resources"),
    ],
)
def test_a_knob_that_could_not_take_effect_is_refused(job, setting, words):
    with pytest.raises(InputError, match=words):
        job.with_settings([Setting(*setting)])


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (workload_for(trainjob()), "TrainingRuntime 'torch', but it is not in the job's file"),
        (resolved(trainjob(spec={"runtimeRef": {}})), "no spec.runtimeRef.name"),
        (resolved(trainjob(spec={"runtimeRef": {"name": "a", "kind": "TrainRuntime"}})), "'TrainingRuntime'"),
        (resolved(trainjob(numNodes="${N}")), "placeholder"),
        (resolved(trainjob(numNodes=10**6)), "at most"),
        (resolved(trainjob(numProcPerNode="auto")), "whole number"),
        (resolved(trainjob(env={"PET_NNODES": "2"})), "Trainer sets itself"),
        (resolved(trainjob(spec={"trainer": ["x"]})), "must be a mapping"),
        (resolved(trainjob(spec={"runtimePatches": {"a": 1}})), "must be a list"),
        (resolved(trainjob(spec={"managedBy": "kueue.x-k8s.io/multikueue"})), "another cluster"),
        (
            resolved(trainjob(spec=patch({"nodeSelector": {}}, "2.1"))),
            "does not know spec.podTemplateOverrides",
        ),
        (resolved(trainjob(spec=patch({"containers": [{"name": "nod"}]}))), "Did you mean 'node'"),
        (resolved(trainjob(), runtime(replicated_job(step=None))), "has no trainer"),
    ],
)
def test_a_job_that_could_not_run_is_refused(job, words):
    with pytest.raises(InputError, match=words):
        job.validate()


def test_with_no_cluster_the_stock_runtime_is_assumed_and_that_is_said():
    job = workload_for(trainjob("python t.py", spec={"runtimeRef": {"name": "torch-distributed"}}))
    job.validate()
    assert "stock" in job.cautions()[0]


def test_the_servers_runtime_may_differ_in_defaults_alone():
    job = resolved(trainjob(), runtime(ports=[{"containerPort": 1}], resources={"limits": {"cpu": 1}}))
    served = replicated_job(
        ports=[{"containerPort": 1, "protocol": "TCP"}], resources={"limits": {"cpu": "1"}}
    )
    job.check_served(runtime(served | {"replicas": 1, "groupName": "default"}))
    served["template"]["spec"]["template"]["spec"]["volumes"] = [{"name": "data", "hostPath": {"path": "/"}}]
    with pytest.raises(InputError, match=r"differs.*volumes"):
        job.check_served(runtime(served))


def test_a_server_that_drops_the_overrides_is_refused():
    job = resolved(trainjob(spec=patch({"nodeSelector": {"a": "b"}})))
    job.check_served(job.manifest)
    with pytest.raises(InputError, match=r"drops spec\.runtimePatches"):
        job.check_served(trainjob())


@pytest.mark.parametrize(("frozen", "is_said"), [(runtime(), False), (runtime(image="older"), True)])
def test_a_runtime_that_has_changed_since_the_job_began_is_named(frozen, is_said):
    live = trainjob("python t.py") | {"metadata": {"name": "job", "uid": "1"}}
    snapshot = config_map("job-runtime-snapshot", runtime=json.dumps(frozen))
    assert (
        any("has changed" in each for each in workload_for(live, [runtime(), snapshot]).cautions()) == is_said
    )
