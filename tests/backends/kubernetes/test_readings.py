"""States of pods and events that a small test cluster cannot be brought into."""

import pytest

from kubectl_zentune.backends.kubernetes.diagnosis import obstacles
from kubectl_zentune.backends.kubernetes.diagnosis.exits import disruption_of
from kubectl_zentune.backends.kubernetes.diagnosis.startup import scheduler_rules_out
from kubectl_zentune.backends.kubernetes.log_index import LogIndex, index_path
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.backends.kubernetes.replica import RunInterval
from kubectl_zentune.kube.log_cursor import Position
from kubectl_zentune.model.jobs.pods import PodSet

FOUR_GPU_PODS = [
    PodSet("w", 4, {"spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 2}}}]}}, "c")
]
QUOTA = "exceeded quota: q, requested: {0}=2, used: {0}=6, limited: {0}={1}"
MARKED = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}


def pod(**status):
    return {"metadata": {"name": "p", "uid": "1"}, "spec": {}, "status": status}


@pytest.mark.parametrize(
    ("message", "reason", "tolerated_seconds"),
    [
        (QUOTA.format("requests.nvidia.com/gpu", 7), "quota", obstacles.AT_ONCE),
        (QUOTA.format("requests.nvidia.com/gpu", 8), "quota", obstacles.NEVER),
        ("forbidden: failed quota: q: must specify limits.cpu", "quota", obstacles.AT_ONCE),
        ('admission webhook "policy" denied the request: no', "rejected", obstacles.AT_ONCE),
        ('failed calling webhook "policy": context deadline exceeded', "rejected", obstacles.NEVER),
        ('forbidden: serviceaccount "default" not found', "rejected", obstacles.SOON),
    ],
)
def test_a_refused_pod_ends_the_trial_only_once_that_is_certain(message, reason, tolerated_seconds):
    found = obstacles.refused_creation(message, FOUR_GPU_PODS)
    assert (found.reason, found.tolerated_seconds, found.message) == (reason, tolerated_seconds, message)


@pytest.mark.parametrize(
    ("message", "tolerated_seconds"),
    [
        ('failed to resolve reference "x/y:1": not found', obstacles.AT_ONCE),
        ("pull access denied, repository does not exist", obstacles.AT_ONCE),
        ("429 Too Many Requests", obstacles.SLOW_FAULT),
        ('pulling "denied/y:1": no such host', obstacles.SECOND_PULL),
    ],
)
def test_a_busy_registry_gets_more_time_than_a_missing_image(message, tolerated_seconds):
    waiting = pod(containerStatuses=[{"state": {"waiting": {"reason": "ErrImagePull", "message": message}}}])
    [found] = obstacles.find_obstacles(Snapshot({}, [waiting], frozenset(), []), [waiting], FOUR_GPU_PODS)
    assert (found.reason, found.tolerated_seconds) == ("image", tolerated_seconds)


@pytest.mark.parametrize(
    ("words", "hopeless"),
    [
        ("2 node(s) didn't match Pod's node affinity/selector.", True),
        ("2 Insufficient cpu. preemption: 0/2 nodes are available: 2 Preemption is not helpful", True),
        ("2 Insufficient cpu. preemption: 0/2 nodes are available: 2 No preemption victims found", False),
        ("1 Insufficient nvidia.com/gpu, 1 node(s) didn't match Pod's node affinity/selector.", False),
        ("2 node(s) were unschedulable.", False),
    ],
)
def test_a_full_cluster_is_not_taken_for_one_that_is_too_small(words, hopeless):
    assert scheduler_rules_out(f"0/2 nodes are available: {words}") is hopeless


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        ({"phase": "Failed", **MARKED}, "evicted"),
        ({"phase": "Running", **MARKED}, None),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."},
            "evicted",
        ),
        (
            {"phase": "Failed", "reason": "Evicted", "message": "Usage of EmptyDir exceeds the limit"},
            "crashed",
        ),
        ({"phase": "Failed", "reason": "DeadlineExceeded"}, "timeout"),
        ({"phase": "Failed"}, None),
    ],
)
def test_the_cluster_is_blamed_only_for_its_own_doing(status, reason):
    found = disruption_of(pod(**status), gone=False)
    assert (found and found.failure.reason) == reason


@pytest.mark.parametrize(
    ("span", "finished", "seconds"),
    [
        (RunInterval(100, 100.9, 103.1), 103, 2.2),
        (RunInterval(100), 110, 10),
        (RunInterval(100, 104.0, 105.0), 110, 10),
    ],
)
def test_log_lines_sharpen_the_apis_whole_seconds(span, finished, seconds):
    assert span.end(finished) - span.start() == pytest.approx(seconds)


@pytest.mark.parametrize(("torn", "whole_parts"), [(None, 2), ("log", 1), ("index", 1)])
def test_a_log_torn_by_a_kill_goes_on_from_its_last_whole_part(tmp_path, torn, whole_parts):
    log, parts = tmp_path / "worker-0.log", [(b"one\n", 1.0), (b"two\n", 2.0)]
    index = LogIndex(log, "uid")
    for text, at in parts:
        index.note(len(text), at, Position(int(at)))
    index.close()
    log.write_bytes(b"one\ntwo\n")
    if path := {"log": log, "index": index_path(log)}.get(torn):
        path.write_bytes(path.read_bytes()[:-1])
    reopened = LogIndex(log, "uid")
    reopened.close()
    assert list(reopened.saved_parts()) == parts[:whole_parts]
    assert (reopened.position, log.stat().st_size) == (Position(whole_parts), 4 * whole_parts)
