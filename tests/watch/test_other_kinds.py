import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.eligibility import rule_for, version_of
from tests.support.builders import batch_job, rayjob
from tests.watch.jobs import annotated, live, rule_set_of, rules_of
from tests.watch.test_limits import GPU, fields
from tests.workloads.jobs import ALL_MAKERS

new_kinds = pytest.mark.parametrize("kind", ["Job", "JobSet", "MPIJob", "RayJob"])


@new_kinds
def test_only_a_rule_that_names_the_kind_takes_it_and_an_annotation_cannot_enlarge_it(kind):
    source = ALL_MAKERS[kind](resources={"limits": {GPU: 2}})

    def checked(config):
        job = source.with_manifest(live(annotated(source.manifest, config)))
        assert rule_for(job.manifest, rule_set_of(rules_of())) is None
        rule = rule_for(job.manifest, rule_set_of(rules_of(job_filter={"kinds": kind})))
        return eligibility.check_limits(job, rule, eligibility.settings_of(job, rule)[0])

    assert checked(fields(gpu=(1, 2))).resource.kind == kind
    with pytest.raises(InputError, match="above the job's own"):
        checked(fields(gpu=(1, 4)))


def test_a_job_that_is_a_part_of_another_is_left_alone():
    rules, job = (
        rule_set_of(rules_of(job_filter={"kinds": "Job"})),
        live(annotated(batch_job(), fields(cpu=(1, 2)))),
    )
    assert rule_for(job, rules)
    job["metadata"]["ownerReferences"] = [{"kind": "JobSet", "name": "a-trial"}]
    assert rule_for(job, rules) is None


def test_a_rayjob_that_fails_is_judged_again():
    job = live(rayjob())
    assert version_of(job) != version_of(job | {"status": {"jobDeploymentStatus": "Failed"}})
