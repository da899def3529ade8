import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.workloads.jobs import containers, env_of, job, pods, script_of, trial, tuned

WORKER = "spec.pytorchReplicaSpecs.Worker"


def patched(worker, **fields):
    return workload_for(
        apply_patch(pytorchjob(**fields), {"spec": {"pytorchReplicaSpecs": {"Worker": worker}}})
    )


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (patched({"replicas": "${NODES}"}), "placeholder"),
        (patched({"replicas": "2"}), "no quotes"),
        (patched({"replicas": 0}), "from 1 up"),
        (patched({"replicas": 10**9}), "at most"),
        (patched(None), "no container named 'pytorch'"),
        (patched({"template": {"spec": {"containers": {"name": "pytorch"}}}}), "containers must be a list"),
        (job(resources={"limits": {"nvidia.com/gpu": "$GPUS"}}), "placeholder"),
        (job(resources={"limits": {"memory": "4GB"}}), "a quantity"),
        (job(image=None), "no image"),
        (job(command="python train.py"), "command must be a list"),
        (job(args=[{"a": "b"}]), "in quotes"),
        (job(volumeMounts=["data"]), "must be a mapping"),
        (job(workingDir=5), "workingDir must be a string"),
        (job(envFrom=[{"configMapRef": {"name": ["c"]}}]), "name must be a string"),
        (job(pod={"volumes": [{"name": "c", "configMap": {"items": "a"}}]}), "items must be a list"),
        (job(workers=0), "has no spec.pytorchReplicaSpecs"),
        (job(workers=0, master=True, spec={"elasticPolicy": {}}), "needs a Worker"),
        (job(spec={"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}), "another cluster"),
    ],
)
def test_a_job_that_could_not_run_is_refused(made, cause):
    with pytest.raises(InputError, match=cause):
        made.validate()


def test_a_template_can_be_edited():
    made = patched({"replicas": "${NODES}"}, script="python train.py").with_settings(
        [Setting("flag", "bs", "4")]
    )
    assert script_of(made) == "python train.py --bs 4"
    assert made.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["replicas"] == "${NODES}"


def test_replicas_that_share_one_object_are_each_edited_once():
    manifest = pytorchjob(["python", "train.py"], master=True)
    roles = manifest["spec"]["pytorchReplicaSpecs"]
    roles["Worker"]["template"] = roles["Master"]["template"]
    made = workload_for(manifest).with_settings([Setting("flag", "bs", "4")])
    assert [each["command"] for each in containers(made)] == [["python", "train.py", "--bs", "4"]] * 2


def test_a_knob_that_one_replica_cannot_take_is_refused_by_name():
    made = job("python train.py", master=True)
    del containers(made)[0]["command"]
    with pytest.raises(InputError, match=r"^Master: "):
        made.locate("flag", "bs")


@pytest.mark.parametrize(
    ("shape", "nodes", "names"),
    [
        ({"master": True}, 3, ["master-0", "worker-0", "worker-1"]),
        ({"master": True}, 1, ["master-0"]),
        ({"master": True, "workers": 0}, 2, ["master-0", "worker-0"]),
        ({}, 2, ["worker-0", "worker-1"]),
    ],
)
def test_nodes_counts_all_replicas(shape, nodes, names):
    made = tuned(job(**shape), nodes=nodes)
    made.validate()
    assert made.replica_names() == names


def test_elastic_bounds_and_gang_sizes_follow_nodes():
    gang = {"minAvailable": 2, "minResources": {"cpu": 8, "memory": "16Gi"}}
    spec = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 2}, "runPolicy": {"schedulingPolicy": gang}}
    made = tuned(job(workers=2, spec=spec, resources={"limits": {"cpu": 4}}), nodes=4, cpu=1).manifest["spec"]
    assert made["elasticPolicy"] == {"minReplicas": 4, "maxReplicas": 4}
    assert made["runPolicy"]["schedulingPolicy"] == {
        "minAvailable": 4,
        "minResources": {"cpu": 4, "memory": "32Gi"},
    }


@pytest.mark.parametrize(
    ("before", "fields", "after"),
    [
        ("torchrun --nnodes=2 t.py", {"nodes": 4}, "torchrun --nnodes=4 t.py"),
        ("torchrun --nnodes 1:2 t.py", {"nodes": 4}, "torchrun --nnodes 4 t.py"),
        ("torchrun --nnodes=$PET_NNODES t.py", {"nodes": 4}, None),
        ("torchrun --nnodes=$WORLD_SIZE t.py", {"nodes": 4}, None),
        ("torchrun --nnodes=$WORLD_SIZE t.py", {"nproc": 4}, "torchrun --nnodes=2 t.py"),
        ("torchrun --nnodes=$WORLD_SIZE t.py", {"nproc": 4, "nodes": 3}, "torchrun --nnodes=3 t.py"),
        (
            "torchrun --nnodes=$WORLD_SIZE --nproc_per_node 8 t.py",
            {"nproc": 4},
            "torchrun --nnodes=$WORLD_SIZE --nproc_per_node 4 t.py",
        ),
        (
            "NNODES=2; torchrun --nnodes $NNODES t.py",
            {"nodes": 4},
            "NNODES=4; torchrun --nnodes $NNODES t.py",
        ),
        ("torchrun --nproc-per-node=gpu t.py", {"nproc": 4}, "torchrun --nproc-per-node=4 t.py"),
        (
            "python t.py trainer.num_nodes=2 --nodes 77",
            {"nodes": 4},
            "python t.py trainer.num_nodes=4 --nodes 77",
        ),
        ("python t.py trainer.devices=8", {"nproc": 4}, "python t.py trainer.devices=4"),
        ("python t.py --world-size 2", {"nodes": 4}, "python t.py --world-size 4"),
        ("deepspeed --num_gpus 8 t.py", {"nproc": 4}, "deepspeed --num_gpus 4 t.py"),
        (
            "accelerate launch --num_machines 2 --num_processes 16 t.py",
            {"nodes": 3, "nproc": 4},
            "accelerate launch --num_machines 3 --num_processes 12 t.py",
        ),
    ],
)
def test_counts_in_the_command_follow_the_size(before, fields, after):
    assert script_of(tuned(job(before, master=True), **fields)) == (after or before)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, {"nprocPerNode": "4"}),
        ({"nprocPerNode": "auto"}, {"nprocPerNode": "4"}),
        ({"elasticPolicy": {"nProcPerNode": 2}}, {"elasticPolicy": {"nProcPerNode": 4}}),
    ],
)
def test_nproc_sets_the_field_that_the_job_uses(spec, expected):
    assert tuned(job(spec=spec), nproc=4).manifest == job(spec=expected).manifest


@pytest.mark.parametrize(
    ("before", "fields", "after"),
    [
        (None, {"cpu": "500m"}, {"requests": {"cpu": "500m"}, "limits": {"cpu": "500m"}}),
        ({"limits": {"cpu": 1}}, {"cpu": 2}, {"limits": {"cpu": 2}}),
        ({"requests": {"memory": "1Gi"}}, {"memory": "2Gi"}, {"requests": {"memory": "2Gi"}}),
        ({"limits": {"amd.com/gpu": "1"}}, {"gpu": 2}, {"limits": {"amd.com/gpu": "2"}}),
        ({}, {"gpu": 2}, {"requests": {"nvidia.com/gpu": 2}, "limits": {"nvidia.com/gpu": 2}}),
    ],
)
def test_a_resource_sets_whichever_of_request_and_limit_exist(before, fields, after):
    assert containers(tuned(job(resources=before), **fields))[0]["resources"] == after


def test_a_dotted_path_takes_indexes_names_and_keys_with_dots():
    container = f"{WORKER}.template.spec.containers"
    fields = {
        f"{container}[0].resources.limits.nvidia.com/gpu": 2,
        f"{container}.pytorch.env.A.value": 5,
        f"{WORKER}.template.spec.hostIPC": "true",
        f"{WORKER}.replicas": 3,
    }
    made = tuned(job("torchrun --nnodes 1 t.py", env={"A": "1"}), **fields)
    assert containers(made)[0]["resources"] == {"limits": {"nvidia.com/gpu": 2}}
    assert (env_of(made)["A"], pods(made)[0]["hostIPC"]) == ("5", True)
    assert script_of(made) == "torchrun --nnodes 3 t.py"


@pytest.mark.parametrize(
    ("script", "setting", "cause"),
    [
        ("python t.py", ("field", "nproc", "2"), "would do nothing"),
        ("torchrun --standalone t.py", ("field", "nodes", "2"), "--standalone"),
        ("torchrun t.py", ("field", "nodes", "0"), "from 1 up"),
        ("torchrun t.py", ("field", "gpu", "0.5"), "whole number"),
        ("torchrun t.py", ("field", "memory", "8"), "with its unit"),
        ("torchrun t.py", ("field", "node", "2"), "Did you mean 'nodes'"),
        ("torchrun t.py", ("field", "spec.nprocPernode", "2"), "Did you mean 'nprocPerNode'"),
        ("torchrun t.py", ("field", f"{WORKER}.template", "2"), "more than one value"),
        ("torchrun t.py", ("field", f"{WORKER}.restartPolicy", "Always"), "Every trial sets"),
        ("torchrun --nnodes 1 t.py", ("flag", "nnodes", "2"), "--set nodes"),
        ("torchrun t.py", ("flag", "nproc_per_node", "2"), "--set nproc"),
    ],
)
def test_a_setting_that_could_not_take_effect_is_refused(script, setting, cause):
    with pytest.raises(InputError, match=cause):
        job(script).with_settings([Setting(*setting)])


def test_a_trial_fails_at_once_and_keeps_its_pods():
    policy = {"backoffLimit": 3, "ttlSecondsAfterFinished": 0, "cleanPodPolicy": "All", "suspend": True}
    spec = {"runPolicy": policy, "elasticPolicy": {"maxRestarts": 100, "metrics": [{}], "rdzvId": "shared"}}
    made = trial(patched({"restartPolicy": "OnFailure"}, spec=spec))
    assert made.manifest["spec"]["runPolicy"] == {}
    assert made.manifest["spec"]["elasticPolicy"] == {"maxRestarts": 0, "rdzvId": "study-3"}
    assert made.manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] == "Never"
    assert pods(made)[0]["terminationGracePeriodSeconds"] == 1


def test_a_clone_loses_what_kueue_added_on_admission():
    marks = {"labels": {"kueue.x-k8s.io/podset": "worker"}, "annotations": {"kueue.x-k8s.io/workload": "w"}}
    added = {
        "nodeSelector": {"zone": "a", "flavor": "h100"},
        "schedulingGates": [{"name": "kueue.x-k8s.io/topology"}],
    }
    manifest = patched({"template": {"metadata": marks}}, pod=added).manifest
    manifest["metadata"] |= {"uid": "u1", "labels": {"kueue.x-k8s.io/queue-name": "q"}}
    submitted = {"name": "worker", "template": {"spec": {"nodeSelector": {"zone": "a"}}}}
    live = workload_for(manifest, [{"kind": "Workload", "spec": {"podSets": [submitted]}}])
    assert "kueue.x-k8s.io/job-uid=u1" in {each.label_selector for each in live.wanted_references()}
    assert live.clone().manifest["spec"] == pytorchjob(pod={"nodeSelector": {"zone": "a"}})["spec"]


@pytest.mark.parametrize(
    ("shape", "exited", "is_over"),
    [
        ({"master": True}, {"master-0"}, True),
        ({"master": True}, {"worker-0"}, False),
        ({"workers": 2}, {"worker-0"}, False),
        ({"workers": 2, "spec": {"elasticPolicy": {}}}, {"worker-1"}, True),
    ],
)
def test_training_is_over_when_the_operator_says_so(shape, exited, is_over):
    assert job(**shape).is_finished(frozenset(exited)) is is_over


@pytest.mark.parametrize(
    ("conditions", "suspend", "phase"),
    [
        ({"Succeeded": "True", "Failed": "True"}, False, "failed"),
        ({"Succeeded": "True"}, False, "succeeded"),
        ({"Failed": "False"}, False, "active"),
        ({}, True, "suspended"),
    ],
)
def test_the_state_comes_from_conditions_that_hold(conditions, suspend, phase):
    status = {"conditions": [{"type": name, "status": value} for name, value in conditions.items()]}
    manifest = pytorchjob(spec={"runPolicy": {"suspend": suspend}}) | {"status": status}
    assert workload_for(manifest).state().phase == phase


def test_a_local_elastic_job_meets_on_loopback_without_etcd():
    policy = {"rdzvBackend": "etcd", "rdzvHost": "etcd", "maxReplicas": 2}
    env = job(workers=2, spec={"elasticPolicy": policy}).local_replicas(4000)[1].operator_env
    assert (env["PET_RDZV_ENDPOINT"], env["PET_RDZV_BACKEND"], env["PET_NNODES"]) == (
        "127.0.0.1:4000",
        "c10d",
        "2:2",
    )
    assert "RANK" not in env


def test_an_export_finds_its_own_pods_under_its_generated_name():
    made = workload_for(job("torchrun --master_addr job-master-0 t.py", master=True).as_export())
    assert script_of(made) == "torchrun --master_addr $(PYTORCHJOB_NAME)-master-0 t.py"
    assert "job-name" in containers(made)[0]["env"][0]["valueFrom"]["fieldRef"]["fieldPath"]
