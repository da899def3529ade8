"""A trial takes no more from the jobs beside it than its source does."""

import json
import sys

import pytest

from kubectl_zentune.isolation.pod_groups import MIN_MEMBER
from kubectl_zentune.model.plan import Plan, PriorityClasses, Protection
from kubectl_zentune.planning.cost import gpu_count
from kubectl_zentune.probe.protocol import SETTINGS_VARIABLE
from kubectl_zentune.storage.record import Source, StudyRecord
from kubectl_zentune.study.trials.builder import TrialBuilder
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.metadata import QUEUE_LABEL
from kubectl_zentune.workloads.trials import safety_notes
from tests.probe.running import run_probed
from tests.support.builders import batch_job, job_set, job_set_entry, mpijob, pytorchjob, rayjob
from tests.support.trials import trial_record
from tests.workloads.jobs import containers, pods, trial

TOPOLOGY = {"mode": "hard", "highestTierAllowed": 1}


def annotated(manifest, annotations, references=()):
    job = workload_for(manifest, list(references))
    for each in job.templates():
        each.template.setdefault("metadata", {})["annotations"] = dict(annotations)
    return job


def in_group(manifest, members):
    spec = {"minMember": members, "queue": "q", "networkTopology": TOPOLOGY}
    group = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup", "metadata": {"name": "pg"}}
    return annotated(manifest, {"scheduling.k8s.io/group-name": "pg"}, [group | {"spec": spec}])


def unprotected(job):
    return " ".join(safety_notes(job, Protection()).unprotected)


@pytest.mark.parametrize("manifest", [batch_job(pods=4), job_set(job_set_entry("node", pods=4))])
def test_a_trial_gets_a_gang_and_a_topology_like_its_sources(manifest):
    made = trial(in_group(manifest, 4))
    assert [owner["annotations"][MIN_MEMBER] for owner, _ in made.pod_owners()] == ["4"]
    marks = made.templates()[0].template["metadata"]["annotations"]
    assert (marks["volcano.sh/network-topology-mode"], marks["volcano.sh/network-topology-highest-tier"]) == (
        "hard",
        "1",
    )
    assert MIN_MEMBER not in json.dumps(trial(in_group(manifest, 1)).manifest)


def test_the_plan_says_where_a_gang_cannot_be_had():
    assert "only if the operator makes one" in unprotected(in_group(pytorchjob(workers=4), 4))


@pytest.mark.parametrize(
    ("scheduler", "name", "kept"),
    [("kai-scheduler", "low", "low"), ("kai-scheduler", "high", None), ("default-scheduler", "low", None)],
)
def test_a_class_below_kais_own_default_is_kept(scheduler, name, kept):
    job = workload_for(batch_job(pod={"schedulerName": scheduler, "priorityClassName": name}))
    made = trial(job, classes=PriorityClasses({"low": 10, "high": 100}, {}))
    assert pods(made)[0].get("priorityClassName") == kept


def share_in(job, role="search", **facts):
    record = StudyRecord("id", 0.0, Source(job.manifest), Plan(probe=True), **facts)
    made = TrialBuilder("study", record).finished(job, trial_record(1, role))
    [text] = [each["value"] for each in containers(made)[0]["env"] if each["name"] == SETTINGS_VARIABLE]
    return json.loads(text).get("gpu_share")


@pytest.mark.parametrize(
    ("annotations", "share"),
    [({"gpu-fraction": "0.5"}, {"fraction": 0.5}), ({"gpu-memory": "2048"}, {"bytes": 2**31})],
)
def test_a_share_of_a_gpu_is_counted_and_kept_to(annotations, share):
    job = annotated(batch_job("python train.py"), annotations)
    assert (gpu_count(job), share_in(job), "a share of a GPU" in unprotected(job)) == (1, share, True)


def test_on_a_time_sliced_gpu_a_trial_keeps_near_the_baselines_memory():
    job = workload_for(pytorchjob("python train.py", resources={"limits": {"nvidia.com/gpu": 1}}))
    sliced = {"worker": {"nvidia.com/gpu.product": "A100-SHARED"}}
    assert share_in(job, gpu_peak=800, node_kinds=sliced) == {"bytes": 1000}
    assert share_in(job, "confirm", gpu_peak=800, node_kinds=sliced) is None
    assert share_in(job, gpu_peak=800) is None


def test_the_probe_limits_pytorch_once_the_program_starts_cuda(tmp_path):
    (tmp_path / "torch.py").write_text(
        "from types import SimpleNamespace as Like\n"
        "queued = []\n"
        "cuda = Like(_lazy_call=queued.append, set_per_process_memory_fraction=print,\n"
        "    device_count=lambda: 1, get_device_properties=lambda _: Like(total_memory=80),\n"
        "    is_initialized=bool)\n"
    )
    program = "import torch; print('started'); [call() for call in torch.queued]"
    done = run_probed(tmp_path, sys.executable, "-c", program, settings={"gpu_share": {"bytes": 20}})
    assert done.stdout.decode().splitlines() == ["started", "0.25 0"]


def test_a_claim_of_all_devices_and_a_compute_domain_are_told_of():
    claims = [
        {"name": "gpus", "resourceClaimTemplateName": "all"},
        {"name": "cd", "resourceClaimTemplateName": "link"},
    ]
    requests = {
        "all": {"allocationMode": "All", "deviceClassName": "gpu.nvidia.com"},
        "link": {"deviceClassName": "compute-domain-default-channel.nvidia.com"},
    }
    templates = [
        {
            "kind": "ResourceClaimTemplate",
            "metadata": {"name": name},
            "spec": {"spec": {"devices": {"requests": [{"exactly": asked}]}}},
        }
        for name, asked in requests.items()
    ]
    used = {"claims": [{"name": "gpus"}, {"name": "cd"}]}
    job = workload_for(batch_job(pods=2, pod={"resourceClaims": claims}, resources=used), templates)
    assert gpu_count(job) == 16
    assert "all devices of a node" in unprotected(job) and "compute domain" in unprotected(job)


def test_a_submitter_that_is_added_can_start_wherever_the_head_can():
    pod = {
        "imagePullSecrets": [{"name": "own"}],
        "tolerations": [{"operator": "Exists"}],
        "securityContext": {"runAsUser": 7},
    }
    strict = {"allowPrivilegeEscalation": False}
    made = trial(
        workload_for(rayjob(spec={"submissionMode": "SidecarMode"}, pod=pod, securityContext=strict))
    )
    submitter = made.spec["submitterPodTemplate"]["spec"]
    assert {key: submitter[key] for key in pod} == pod
    assert submitter["containers"][0]["securityContext"] == strict


def test_a_job_sets_trial_does_not_ask_for_the_sources_nodes():
    marks = {"annotations": {"alpha.jobset.sigs.k8s.io/node-selector": "true"}}
    manifest = job_set(job_set_entry("node"))
    manifest["metadata"] |= marks
    manifest["spec"]["replicatedJobs"][0]["template"]["metadata"] = marks
    assert "node-selector" not in json.dumps(trial(workload_for(manifest)).manifest)


@pytest.mark.parametrize(("own", "is_kept"), [("60", True), ("999999", False)])
def test_kueue_frees_the_quota_of_an_mpijob_that_nobody_follows(own, is_kept):
    limit, manifest = "kueue.x-k8s.io/max-exec-time-seconds", mpijob("mpirun python train.py")
    manifest["metadata"]["labels"] = {QUEUE_LABEL: "team", limit: own}
    given = trial(workload_for(manifest)).with_deadline(100).metadata["labels"][limit]
    assert given == own if is_kept else 100 < int(given) < int(own)
