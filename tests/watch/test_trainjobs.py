import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.watch.rules import eligibility
from tests.support.builders import runtime, trainjob
from tests.watch.jobs import annotated, live, rule_set_of, rules_of
from tests.watch.test_limits import GPU, OWN_SECRET, fields
from tests.workloads.trainjobs import resolved

RUNTIME = {"command": ["torchrun", "train.py"], "resources": {"limits": {GPU: 2}}}


def checked(config, *, kind="TrainingRuntime", pod=None, **rule):
    manifest = live(annotated(trainjob(numNodes=2), config))
    manifest["spec"]["runtimeRef"]["kind"] = kind
    job = resolved(manifest, runtime(**RUNTIME, pod=pod) | {"kind": kind})
    rule = rule_set_of(rules_of(job_filter={"kinds": "TrainJob"}, **rule)).first_match(manifest)
    return eligibility.check_limits(job, rule, eligibility.settings_of(job, rule)[0])


def trainer(**changes):
    return {"custom_patches": {"spec": {"trainer": changes}}}


@pytest.mark.parametrize(
    ("config", "refusal"),
    [
        (trainer(env=[{"name": "A", "value": "1"}], args=["--fast"]), None),
        (trainer(command=["torchrun", "train.py", "--fast"]), None),
        (fields(nodes=(1, 2), gpu=(1, 2)), None),
        (trainer(command=["sh"]), "command"),
        (trainer(image="other"), "image"),
        (trainer(env=[OWN_SECRET]), "secretKeyRef"),
        (trainer(numNodes=3), "above the job's own"),
        (trainer(resourcesPerNode={"limits": {GPU: 4}}), GPU),
        (fields(gpu=(1, 4)), GPU),
        ({"custom_patches": {"spec": {"runtimeRef": {"name": "other"}}}}, "other|runtimeRef"),
    ],
)
def test_an_annotation_has_the_same_limits_on_a_trainjob_and_its_runtime(config, refusal):
    if refusal is None:
        assert checked(config).pod_sets()[0].replicas == 2
    else:
        with pytest.raises(InputError, match=refusal):
            checked(config)


def test_a_runtime_counts_when_trials_go_to_another_namespace():
    shared = {"kind": "ClusterTrainingRuntime", "submit_namespace": "lab"}
    assert checked({}, pod={"volumes": [{"name": "v", "configMap": {"name": "c"}}]}, **shared).pod_sets()
    with pytest.raises(InputError, match="names a service account"):
        checked({}, pod={"serviceAccountName": "admin"}, **shared)
    with pytest.raises(InputError, match="names the TrainingRuntime torch"):
        checked({}, submit_namespace="lab")


def test_a_filter_takes_no_trainjob_unless_it_names_that_kind():
    assert rule_set_of(rules_of()).first_match(live(trainjob())) is None
