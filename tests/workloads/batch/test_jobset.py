import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import job_set, job_set_entry
from tests.workloads.jobs import containers, script_of, trial, tuned

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
TRAIN = "torchrun --nnodes 3 --master_addr job-leader-0-0.peers train.py"


def pipeline(**spec):
    entries = [
        job_set_entry("download", "python download.py"),
        job_set_entry("etcd", "etcd --listen-client-urls http://0.0.0.0:2379"),
        job_set_entry("leader", TRAIN, after="download", **GPU),
        job_set_entry("workers", TRAIN, pods=2, after="download", **GPU),
        job_set_entry("evaluate", "torchrun evaluate.py", after="leader", **GPU),
    ]
    return workload_for(job_set(*entries, network={"subdomain": "peers"}, **spec))


def test_only_the_jobs_that_start_the_training_program_are_followed():
    assert pipeline().replica_names() == ["leader-0", "workers-0", "workers-1"]
    assert trial(pipeline()).replica_names() == pipeline().replica_names()


def test_an_annotation_overrules_the_guess():
    manifest = pipeline().manifest
    template = manifest["spec"]["replicatedJobs"][-1]["template"]["spec"]["template"]
    template["metadata"] = {"annotations": {"zentune/role": "trains"}}
    assert workload_for(manifest).replica_names() == ["evaluate-0"]


def test_a_trial_has_its_own_service_never_restarts_and_leaves_out_what_follows():
    targets = {"operator": "All", "targetReplicatedJobs": ["evaluate"]}
    made = trial(pipeline(failurePolicy={"maxRestarts": 3}, successPolicy=targets, ttlSecondsAfterFinished=0))
    spec = made.manifest["spec"]
    assert spec.keys() == {"replicatedJobs", "network", "successPolicy"}
    assert spec["network"] == {"enableDNSHostnames": True}
    assert [each["name"] for each in spec["replicatedJobs"]] == ["download", "etcd", "leader", "workers"]
    assert spec["successPolicy"]["targetReplicatedJobs"] == ["leader", "workers"]
    assert "--master_addr study-3-leader-0-0.study-3 " in script_of(made)


def test_an_export_does_not_use_the_sources_service():
    exported = workload_for(pipeline().as_export())
    assert "subdomain" not in exported.manifest["spec"]["network"]
    assert "$(JOBSET_NAME)-leader-0-0.$(JOBSET_NAME) " in script_of(exported)


def test_the_success_policy_decides_when_training_is_over():
    led = pipeline(successPolicy={"operator": "All", "targetReplicatedJobs": ["leader"]})
    assert led.is_finished(frozenset({"leader-0"})) and not pipeline().is_finished(frozenset({"leader-0"}))


def test_the_workers_take_up_a_new_size():
    larger = tuned(pipeline(), nodes=5)
    assert [each.replicas for each in larger.computing_sets()] == [1, 4]
    assert "--nnodes 5" in script_of(larger)
    with pytest.raises(InputError, match="from 2 up"):
        tuned(pipeline(), nodes=1)


def test_pods_of_several_copies_are_numbered_through():
    slices = workload_for(job_set(job_set_entry("slice", pods=2, replicas=2)))
    labels = slices.pod_marks("slice", 3)
    assert slices.replica_of({"metadata": {"labels": labels}}) == "slice-3"
    assert [each.operator_env["JOB_COMPLETION_INDEX"] for each in slices.local_replicas(1)] == list("0101")


def test_a_ray_cluster_of_jobs_gets_flags_on_its_driver_and_variables_everywhere():
    entries = [
        job_set_entry("head", "ray start --head --block"),
        job_set_entry("workers", "ray start --address job-head-0-0.job:6379 --block", pods=2, **GPU),
        job_set_entry("driver", "ray job submit --address http://job-head-0-0.job:8265 -- python t.py"),
    ]
    job = workload_for(job_set(*entries)).with_settings(
        [Setting("flag", "bs", "4"), Setting("env", "N", "7")]
    )
    assert script_of(job).endswith("-- env N=7 python t.py --bs 4")
    assert [each["env"] for each in containers(job)] == [[{"name": "N", "value": "7"}]]
    assert "-- env N=7 WANDB_MODE=" in script_of(trial(job))
    assert job.starting_replicas() == ["driver-0"]
