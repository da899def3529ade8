"""Each fault gets its reason and the cluster's own words, long before any timeout."""

import pytest

from tests.support.builders import container
from tests.support.lab_study import endings, limit_namespace, pod_of

LIMITS = {"limits": {"memory": "64Mi", "cpu": "200m"}}


def only_trial(study, *words, **options):
    [trial] = study.tune(*words, code=1, **options)["trials"]
    return f"{trial['reason']}: {trial['message']}"


def test_running_out_of_memory_is_named_and_the_log_kept(study):
    study.source("echo loading; exec python -c 'b\"x\" * 2**30'", resources={"limits": {"memory": "64Mi"}})
    assert only_trial(study).startswith("oom-cpu")
    assert study.log() == "loading\n"


def test_a_missing_image_ends_the_study_at_its_first_trial(study):
    study.source("true", image="zentune.test/missing:1")
    told = only_trial(study, x="1..9")
    assert told.startswith("image")
    assert "zentune.test/missing:1" in told
    assert "imagePullSecrets" in study.stderr


def test_a_job_above_the_quota_fails_with_the_events_words(study):
    """Report 8."""
    limit_namespace(study.namespace, {"limits.cpu": "100m"})
    study.source("true", resources=LIMITS)
    told = only_trial(study)
    assert told.startswith("quota")
    assert "exceeded quota: limit" in told


@pytest.mark.parametrize("freed", [True, False], ids=["freed", "never freed"])
def test_a_quota_that_others_fill_is_waited_for(study, freed):
    """Report 8."""
    limit_namespace(study.namespace, {"pods": "1"})
    study.namespace.create(pod_of("sleep 600", "blocker"))
    study.source("echo loss: 1")
    study.start("--start-timeout", "2m" if freed else "15s")
    study.until_said("exceeded quota")
    if freed:
        study.namespace.kubectl("delete", "pod", "blocker")
    assert endings(study.finish(0 if freed else 1)) == [1 if freed else "quota"]


def test_a_pod_that_no_node_could_take_is_unschedulable(study):
    study.source("true", resources={"limits": {"nvidia.com/gpu": "9000"}})
    told = only_trial(study)
    assert told.startswith("unschedulable")
    assert "Insufficient nvidia.com/gpu" in told


def test_a_pod_that_admission_refuses_is_rejected(study):
    study.namespace.kubectl(
        "label", "namespace", study.namespace.name, "pod-security.kubernetes.io/enforce=restricted"
    )
    study.source("true")
    told = only_trial(study)
    assert told.startswith("rejected")
    assert "violates PodSecurity" in told


@pytest.mark.parametrize(
    ("patch", "said"),
    [
        ({"metadata": {"labels": {"team": "a b"}}}, "a valid label"),
        ({"spec": {"runPolicy": {"typo": 1}}}, "typo"),
    ],
    ids=["refused", "silently dropped"],
)
def test_a_job_that_the_server_would_not_take_as_it_is_is_bad_input(study, patch, said):
    study.source("true")
    config = study.plugin.write("config.yaml", {"custom_patches": patch})
    study.tune("--config", config, code=2)
    assert said in study.stderr
    assert not study.folder.exists()


def test_a_failed_init_container_is_named_with_its_last_words(study):
    study.source("true", pod={"initContainers": [container("echo no such bucket; exit 4", name="fetch")]})
    told = only_trial(study)
    assert told.startswith("crashed: The container fetch")
    assert "no such bucket" in told
