"""A trial waits in a queue for as long as it takes, and no longer than there is hope."""

import threading

import pytest

from kubectl_zentune.backends.kubernetes.diagnosis import kueue, obstacles
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.kube.transport import Transport
from kubectl_zentune.workloads.kueue import JOB_LABEL
from kubectl_zentune.workloads.metadata import QUEUE_LABEL
from tests.support.builders import pytorchjob

FULL = "insufficient unused quota for nvidia.com/gpu in flavor a, 1 more needed"
TOO_LARGE = (
    "insufficient quota for nvidia.com/gpu in flavor b, current podset request (9) > maximum capacity (8)"
)
TUNE = ("tune", "-f", "job.yaml", "--env", "X=1,2", "--minimize", "loss")


def workload(kind, status, message):
    conditions = [{"type": kind, "status": status, "message": message}]
    return {"kind": "Workload", "metadata": {"name": "w"}, "status": {"conditions": conditions}}


@pytest.mark.parametrize(
    ("message", "final_reason"),
    [
        (FULL, None),
        (f"{TOO_LARGE}, {FULL}", None),
        ("LocalQueue team is stopped", None),
        (TOO_LARGE, "quota"),
        ("resource amd.com/gpu unavailable in ClusterQueue", "quota"),
        ("LocalQueue team doesn't exist", "rejected"),
        ("ClusterQueue all is inactive", "rejected"),
    ],
)
def test_kueues_reason_is_shown_and_only_a_final_one_ends_the_wait(message, final_reason):
    found = kueue.obstacle_of("team", [workload("QuotaReserved", "False", message)])
    assert message in found.message and found.held
    assert (found.reason if found.tolerated_seconds != obstacles.NEVER else None) == final_reason


def test_a_job_that_kueue_has_not_taken_does_not_wait_for_ever():
    assert not kueue.obstacle_of("team", []).held
    assert kueue.obstacle_of("team", None).held


@pytest.mark.parametrize(("scheduler", "held"), [("volcano", True), ("kai-scheduler", True), (None, False)])
def test_a_pending_pod_is_only_waiting_its_turn_under_a_scheduler_with_queues(scheduler, held):
    pending = {"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]}
    pod = {"metadata": {"uid": "1"}, "spec": {"schedulerName": scheduler}, "status": pending}
    [found] = obstacles.find_obstacles(Snapshot(None, [pod], frozenset(), []), [pod], [])
    assert found.held == held


@pytest.fixture
def queued(fake, plugin):
    """Writes the job's file. `fake._run` then stands for the controllers, and is given each trial."""
    job = pytorchjob("python train.py")
    job["metadata"]["labels"] = {QUEUE_LABEL: "team"}
    plugin.write("job.yaml", job)
    plugin.env["KUBECONFIG"] = fake.kubeconfig(plugin.folder / "kubeconfig")

    def suspend(trial, *condition):
        made = workload(*condition)
        made["metadata"]["labels"] = {JOB_LABEL: trial["metadata"]["uid"]}
        fake.create(made)
        fake.put(trial | {"spec": trial["spec"] | {"runPolicy": {"suspend": True}}})

    return suspend


def test_a_trial_that_can_never_be_admitted_ends_the_study_with_kueues_reason(
    fake, plugin, queued, monkeypatch
):
    monkeypatch.setattr(kueue, "SOON", 0.5)
    fake._run = lambda trial: queued(trial, "QuotaReserved", "False", TOO_LARGE)
    said = " ".join(plugin.run(*TUNE, code=1).stderr.split())
    assert "could not run (quota)" in said and "maximum capacity" in said and "--no-baseline" not in said
    assert (len(fake.trials), fake.items("pytorchjobs")) == (1, [])


def test_passing_the_queues_time_limit_is_a_timeout_and_is_not_run_again(fake, plugin, queued):
    fake.trial_seconds, run = None, fake._run

    def run_until_deactivated(trial):
        run(trial)
        queued(
            trial,
            "Evicted",
            "True",
            "The workload is deactivated due to exceeding the maximum execution time",
        )

    fake._run = run_until_deactivated
    assert [each["reason"] for each in plugin.json(*TUNE, code=1)["trials"]] == ["timeout"]
    assert len(fake.trials) == 1


def test_a_pending_pod_group_outlasts_the_start_timeout(fake, plugin, queued):
    run = fake._run

    def run_in_its_turn(trial):
        fake.create(
            {"kind": "PodGroup", "metadata": {"name": trial["metadata"]["name"]}, "spec": {"queue": "a"}}
        )
        threading.Timer(6, run, [trial]).start()

    fake._run = run_in_its_turn
    done = plugin.run(*TUNE, "--start-timeout", "5s", "--no-baseline", "--n-trials", "1")
    assert "waits in the queue a" in " ".join(done.stderr.split())


def test_multikueue_is_noticed_in_the_reply_to_the_dry_run(fake, plugin, queued, monkeypatch):
    send = Transport.send

    def through_the_webhook(self, method, path, query, body, wait):
        if query.get("dryRun"):
            body = body | {"spec": body["spec"] | {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue"}}}
        return send(self, method, path, query, body, wait)

    monkeypatch.setattr(Transport, "send", through_the_webhook)
    assert "MultiKueue" in plugin.run(*TUNE, code=2).stderr
    assert fake.trials == []
