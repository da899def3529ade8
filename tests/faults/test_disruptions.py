"""The cluster ends a trial: the same point runs again and is not blamed (report 22)."""

import json
import time

import pytest

from tests.support.builders import pytorchjob
from tests.support.lab_study import GATE, endings, evict, limit_namespace, pod_of

# A program that saves its work on SIGTERM prints a value and exits with 0. That is no result.
GRACEFUL = f'trap "echo loss: 0; exit 0" TERM; echo "on $HOSTNAME"; {GATE}; echo loss: $X'


def job_of(pod):
    return pod.removesuffix("-worker-0")


def suspend(namespace, job, value=True):
    patch = json.dumps({"spec": {"runPolicy": {"suspend": value}}})
    namespace.kubectl("patch", "pytorchjob", job, "--type=merge", "-p", patch)


DISRUPTIONS = {
    "eviction": evict,
    "suspension": lambda namespace, pod: suspend(namespace, job_of(pod)),
    "deletion": lambda namespace, pod: namespace.kubectl("delete", "pytorchjob", job_of(pod), "--wait=false"),
}


@pytest.mark.parametrize("disruption", DISRUPTIONS)
def test_a_disrupted_point_runs_again_though_the_source_is_deleted(study, disruption):
    study.source(GRACEFUL)
    study.start(x="5")
    first = study.until_logged("on")
    study.namespace.kubectl("delete", "pytorchjob", "job")
    DISRUPTIONS[disruption](study.namespace, first)
    study.until(lambda: "on" in study.log() and first not in study.log())
    study.release(study.until_logged("on"))
    assert endings(study.finish()) == [5]
    assert "will run again" in study.stderr


def test_a_point_that_is_evicted_three_times_is_given_up_as_evicted(study):
    study.source(GRACEFUL)
    study.start("--n-trials", "1")  # else the search would offer the blameless point again
    pod = "none yet"
    for _ in range(3):
        study.until(lambda pod=pod: "on" in study.log() and pod not in study.log())
        evict(study.namespace, pod := study.until_logged("on"))
    assert endings(study.finish(1)) == ["evicted"]


def test_time_in_a_queue_is_neither_run_time_nor_start_time(study):
    namespace = study.namespace
    # Kueue suspends a job as it is created. Here a quota keeps its pod away until then.
    limit_namespace(namespace, {"pods": "1"})
    namespace.create(pod_of("sleep 600", "blocker"))
    job = pytorchjob("echo loss: 4")
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "team-queue"}
    namespace.create_source(job)
    study.start("--start-timeout", "30s", "--timeout-per-trial", "25s")
    trial = study.until(namespace.trial_jobs)[0]["metadata"]["name"]
    suspend(namespace, trial)
    study.until_said("It is in the queue team-queue")
    namespace.kubectl("delete", "resourcequota", "limit")
    time.sleep(30)
    suspend(namespace, trial, False)
    result = study.finish()
    assert (endings(result), result["trials"][0]["job"]) == ([4], trial)
    assert result["trial_seconds"] < 15
