"""Jobs whose own status would never tell the result, or would take the log away."""

import pytest

from tests.support.builders import container, pytorchjob
from tests.support.lab_study import GATE, endings


def by_x(result):
    return {trial["params"]["X"]: trial for trial in result["trials"]}


def test_a_source_that_cleans_up_at_once_still_gives_values_and_errors(study):
    """Report 13."""
    policy = {"cleanPodPolicy": "All", "ttlSecondsAfterFinished": 0, "backoffLimit": 0}
    script = "[ $X = 1 ] && echo loss: 1 || { echo 'ValueError: bad X'; exit 3; }"
    study.source(script, spec={"runPolicy": policy})
    trials = by_x(study.tune("--parallel", "2", x="1,2"))
    assert (trials[1]["value"], trials[2]["reason"]) == (1, "crashed")
    assert "bad X" in trials[2]["message"]
    assert "bad X" in study.log(trials[2]["number"])


def test_a_job_that_always_crashes_under_on_failure_ends_the_study_early(study):
    """Reports 7 and 25."""
    job = pytorchjob("echo 'RuntimeError: broken'; exit 1")
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["restartPolicy"] = "OnFailure"
    study.namespace.create_source(job)
    result = study.tune("--n-trials", "20", x="1..20", code=1)
    assert (result["verdict"], endings(result)) == ("failed", ["crashed"] * 3)
    assert "first 3 trials all failed (crashed)" in study.stderr
    assert study.log() == "RuntimeError: broken\n"


def test_a_sidecar_that_never_exits_does_not_hold_the_trial(study):
    """Report 6."""
    job = pytorchjob("echo loss: 2")
    pod = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
    pod["containers"].insert(0, container("echo loss: 99; sleep 600", name="istio-proxy"))
    study.namespace.create_source(job)
    assert endings(study.tune()) == [2]


def test_a_workers_error_is_reported_and_its_hanging_master_removed(study):
    """Report 15."""
    study.source("[ $RANK = 0 ] && sleep 600; echo 'KeyError: shard 7'; exit 1", master=True)
    [trial] = study.tune(code=1)["trials"]
    assert trial["reason"] == "crashed"
    assert "shard 7" in trial["message"]


def test_a_hung_trial_is_ended_by_our_own_timeout(study):
    """Report 14."""
    study.source("echo loss: 1; sleep 600")
    assert endings(study.tune("--timeout-per-trial", "3s", code=1)) == ["timeout"]
    assert study.log() == "loss: 1\n"


def test_an_elastic_job_is_read_from_whichever_pod_prints(study):
    """Report 16."""
    script = f"echo ready; {GATE}; echo loss: 6"
    study.source(script, workers=2, spec={"elasticPolicy": {"minReplicas": 2, "maxReplicas": 2}})
    study.start()
    study.until_logged("ready")
    study.release(study.until_logged("ready", replica="worker-1"))
    assert endings(study.finish()) == [6]


@pytest.mark.parametrize("reduce", ["first", "last"])
def test_a_metric_survives_the_rotation_of_its_log(study, reduce):
    # The kubelet looks every 10 s for a log above 10 MiB.
    flood = "for i in $(seq 12); do printf '%0999d\\n' $(seq 1000); done"
    followed = "until [ -e /tmp/followed ]; do sleep 0.1; done"
    study.source(f"echo loss: 1; {followed}; {flood}; echo flooded; {GATE}; echo loss: 2")
    study.start("--reduce", reduce)
    pod = study.until_logged("loss: 1")  # what is rotated away before anyone follows it cannot be read
    study.namespace.kubectl("exec", pod, "-c", "pytorch", "--", "touch", "/tmp/followed")
    study.until_logged("flooded")
    study.until(lambda: "loss" not in study.namespace.kubectl("logs", pod, "--limit-bytes=20"), "rotation")
    study.release(pod)
    assert endings(study.finish()) == [{"first": 1, "last": 2}[reduce]]
    assert study.log().count("\n") == 12_003
