import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import batch_job, container
from tests.workloads.jobs import env_of, pods, script_of, trial, tuned

GPU = {"limits": {"nvidia.com/gpu": 1}}


def job(script="python train.py", **fields):
    return workload_for(batch_job(script, **fields))


def with_peers(script, **fields):
    return job(script, pods=2, pod={"subdomain": "peers"}, **fields)


def test_a_clone_drops_the_generated_selector_and_labels():
    labels = {
        f"{prefix}{name}": "x"
        for prefix in ("", "batch.kubernetes.io/")
        for name in ("job-name", "controller-uid")
    }
    live = batch_job(spec={"selector": {"matchLabels": labels}, "manualSelector": False, "suspend": False})
    live["metadata"]["labels"] = dict(labels)
    live["spec"]["template"]["metadata"] = {"labels": dict(labels), "creationTimestamp": None}
    assert workload_for(live).clone().manifest == batch_job()


def test_a_trial_runs_once_and_keeps_its_pod():
    policy = {"backoffLimitPerIndex": 3, "podFailurePolicy": {"rules": []}, "ttlSecondsAfterFinished": 0}
    spec = trial(job(spec=policy, pod={"restartPolicy": "OnFailure"})).manifest["spec"]
    assert (spec.keys(), spec["backoffLimit"]) == ({"template", "backoffLimit"}, 0)
    assert spec["template"]["spec"]["restartPolicy"] == "Never"


@pytest.mark.parametrize(
    ("written", "in_trial"),
    [
        ("job-0.peers:1234", "study-3-0.study-3:1234"),
        ("job-1.peers.default.svc.cluster.local", "study-3-1.study-3.team.svc.cluster.local"),
        ("${JOB_NAME}-0.peers", "${JOB_NAME}-0.study-3"),
        ("job-$i.peers", "study-3-$i.study-3"),
        ("peers:1234", "study-3:1234"),
        ("job-0", "job-0"),
        ("/data/job-0.peers", "/data/job-0.peers"),
        ("peers", "peers"),
    ],
)
def test_hosts_under_the_sources_service_become_the_trials(written, in_trial):
    assert script_of(trial(with_peers(f"python t.py --peer {written}"))) == f"python t.py --peer {in_trial}"


def test_a_variable_that_holds_the_subdomain_follows():
    made = trial(with_peers("python t.py", env={"SUBDOMAIN": "peers", "MODE": "peers"}))
    assert (env_of(made)["SUBDOMAIN"], env_of(made)["MODE"]) == ("study-3", "peers")


@pytest.mark.parametrize(
    "source", [with_peers("python t.py"), job("torchrun --master_addr rank0 t.py", pods=2)]
)
def test_pods_that_meet_by_name_get_a_service_that_selects_only_them(source):
    made = trial(source)
    [(resource, service)] = made.owned_objects()
    assert (resource.kind, service["metadata"]["name"]) == ("Service", pods(made)[0]["subdomain"])
    assert service["spec"]["selector"] == {"job-name": "study-3"}
    assert "rank0" not in script_of(made)


@pytest.mark.parametrize("source", [job(pods=2), job(pod={"subdomain": "peers"})])
def test_others_need_no_service(source):
    assert trial(source).owned_objects() == []


def test_an_export_keeps_the_name_that_its_service_selects():
    assert with_peers("python t.py").as_export()["metadata"] == {"name": "job"}


def test_a_rule_that_spreads_the_sources_pods_spreads_the_trials():
    rule = {"labelSelector": {"matchLabels": {"batch.kubernetes.io/job-name": "job"}}}
    [spread] = pods(trial(job(pod={"topologySpreadConstraints": [rule]})))[0]["topologySpreadConstraints"]
    assert spread["labelSelector"]["matchLabels"] == {"batch.kubernetes.io/job-name": "study-3"}


def test_torchruns_variable_follows_the_size():
    assert env_of(tuned(job("torchrun t.py", pods=2, env={"PET_NNODES": "2"}), nodes=4))["PET_NNODES"] == "4"


@pytest.mark.parametrize(
    ("others", "annotations", "expected"),
    [
        ([container("tensorboard --logdir x", name="board")], {}, "pytorch"),
        ([container("serve", name="other", resources=GPU)], {}, "other"),
        (
            [container("x", name="other", resources=GPU)],
            {"kubectl.kubernetes.io/default-container": "pytorch"},
            "pytorch",
        ),
    ],
)
def test_the_container_that_trains_is_found_among_sidecars(others, annotations, expected):
    manifest = batch_job("python train.py")
    manifest["spec"]["template"]["spec"]["containers"][:0] = others
    manifest["spec"]["template"]["metadata"] = {"annotations": annotations}
    assert workload_for(manifest).replica_containers() == {"main-0": expected}


def test_a_success_policy_says_which_pods_must_end():
    led = job(pods=3, spec={"successPolicy": {"rules": [{"succeededIndexes": "0"}]}})
    assert led.is_finished(frozenset({"main-0"})) and not led.is_finished(frozenset({"main-1", "main-2"}))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"parallelism": 2}, "2 pods that have no index"),
        ({"completionMode": "Indexed", "completions": 8, "parallelism": 2}, "8 pods in turns"),
        ({"parallelism": "${N}"}, "placeholder"),
        ({"template": {"spec": {}}}, "needs containers"),
        ({"managedBy": "kueue.x-k8s.io/multikueue"}, "MultiKueue"),
    ],
)
def test_a_job_that_is_not_one_run_here_is_refused(spec, cause):
    with pytest.raises(InputError, match=cause):
        job(spec=spec).validate()


def test_a_part_of_another_job_points_to_the_whole():
    part = batch_job()
    part["metadata"]["ownerReferences"] = [{"kind": "JobSet", "name": "whole"}]
    with pytest.raises(InputError, match="a part of jobset/whole"):
        workload_for(part).validate()
