"""Whatever a pod can share with another is isolated, refused, or named in the plan."""

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.trials import safety_notes
from tests.workloads.jobs import MAKERS, containers, job, pods, trial

every_kind = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def host_path(path, at):
    volumes = [{"name": "node", "hostPath": {"path": path}}]
    return {"pod": {"volumes": volumes}, "volumeMounts": [{"name": "node", "mountPath": at}]}


@every_kind
@pytest.mark.parametrize(
    "fields", [host_path("/dev/shm", "/dev/shm/"), host_path("/dev", "/dev"), {"pod": {"hostIPC": True}}]
)
def test_shared_memory_is_the_trials_own(make, fields):
    made = trial(make(**fields))
    for pod, container in zip(pods(made), containers(made), strict=True):
        [mount] = [each for each in container["volumeMounts"] if each["mountPath"].startswith("/dev/shm")]
        assert {"name": mount["name"], "emptyDir": {"medium": "Memory"}} in pod["volumes"]
        assert not mount.get("readOnly")


def test_the_nodes_shared_memory_is_read_only_elsewhere_and_kept_where_the_user_opens_it():
    assert containers(trial(job(**host_path("/dev/shm", "/fast"))))[0]["volumeMounts"][0]["readOnly"]
    opened = trial(job(**host_path("/dev/shm", "/dev/shm")), writable=("node",))
    assert containers(opened)[0]["volumeMounts"] == [{"name": "node", "mountPath": "/dev/shm"}]


@every_kind
def test_a_named_device_claim_is_refused(make):
    with pytest.raises(InputError, match="ResourceClaim 'mine'"):
        trial(make(pod={"resourceClaims": [{"name": "gpu", "resourceClaimName": "mine"}]}))


@every_kind
@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"pod": {"hostPID": True}}, "hostPID"),
        ({"pod": {"hostIPC": True}}, "hostIPC"),
        ({"ports": [{"containerPort": 80, "hostPort": 80}]}, "hostPort"),
        ({"lifecycle": {"preStop": {"exec": {"command": ["upload"]}}}}, "preStop"),
    ],
)
def test_what_reaches_the_node_is_left_out_or_else_named(make, fields, word):
    source = make(**fields)
    notes, is_kept = safety_notes(source, Protection()), word in str(pods(trial(source)))
    assert is_kept != source.owns_templates
    assert (word in str(notes.unprotected), word in str(notes.protected)) == (is_kept, not is_kept)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"securityContext": {"privileged": True}}, "privileged"),
        ({"env": {"NVIDIA_VISIBLE_DEVICES": "all"}}, "GPUs that other pods"),
        ({"pod": {"nodeName": "a"}}, "nodeName"),
        ({"pod": {"serviceAccountName": "deployer"}}, "'deployer'"),
        (host_path("/var/run/docker.sock", "/docker.sock"), "A socket"),
    ],
)
def test_what_the_job_may_need_is_named(fields, words):
    assert words in str(safety_notes(job(**fields), Protection()).unprotected)


@pytest.mark.parametrize(
    ("annotation", "part", "key"),
    [
        ("scheduling.k8s.io/group-name", "annotations", "scheduling.volcano.sh/queue-name"),
        ("pod-group-name", "labels", "kai.scheduler/queue"),
    ],
)
def test_a_trial_leaves_the_pod_group_and_stays_in_its_queue(annotation, part, key):
    source = job()
    source.pod_sets()[0].template["metadata"] = {"annotations": {annotation: "gang"}}
    assert "gang" in [each.name for each in source.wanted_references()]
    assert "pod group gang was not read" in str(safety_notes(source, Protection()).unprotected)
    source.references.append({"kind": "PodGroup", "metadata": {"name": "gang"}, "spec": {"queue": "team-a"}})
    marks = trial(source).pod_sets()[0].template["metadata"]
    assert (marks[part][key], annotation in marks["annotations"]) == ("team-a", False)
    assert trial(source).scheduler_queue() == "the queue team-a"


def test_the_plan_says_what_of_a_host_path_is_protected_and_what_is_not():
    notes = safety_notes(job(**host_path("/mnt/data", "/data")), Protection())
    assert "Read-only volumes: node." in notes.protected
    [caveat] = [line for line in notes.unprotected if "hostPath" in line]
    assert "in a hostPath (node) is writable" in caveat and "socket" in caveat
