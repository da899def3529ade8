import json

import pytest

from kubectl_zentune.config.loading import annotation_settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import CREATED_BY_ANNOTATION, STUDY_LABEL
from kubectl_zentune.study.request import Inputs
from kubectl_zentune.watch import study_thread
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet
from tests.support.builders import pytorchjob
from tests.support.paths import ROOT
from tests.watch.jobs import X, judged, live, rule_set_of, rules_of, shell_job

RULE = "tuning_rules:\n- job_filter: {}\n  tuning_config:\n"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "cannot be empty"),
        ("scheduler: {}\ntuning_rules: []", 2, "Add a rule"),
        ("scheduler: {}\ntuning_rules:", 2, "Add a rule"),
        ("tuning_rule: [{}]", 1, "Did you mean 'tuning_rules'?"),
        ("tuning_rules:\n- job_filter:\n    name_pattern: '*-train'", 3, "Did you mean '.*-train'?"),
        ("tuning_rules:\n- {}\n- job_filter:\n    namespace_pattern: '(a'", 4, "not a regular expression"),
        ("tuning_rules:\n- job_filter:\n    label: {a: b}", 3, "Did you mean 'labels'?"),
        ("tuning_rules:\n- job_filter:\n    kinds: [PyTorchJb]", 3, "'PyTorchJb' is not supported"),
        (RULE + "    n_trails: 3", 4, "Did you mean 'n_trials'?"),
        (RULE + "    direction: max", 4, "Did you mean 'maximize'?"),
        (RULE + "    objective:\n      name: a\n      direction: max", 6, "Did you mean 'maximize'?"),
        (RULE + "    maximize: 'yes'", 4, "true or false"),
        (RULE + "    maximize: true\n    objective: {name: a, direction: minimize}", 3, "disagree"),
        ("scheduler:\n  max_concurrent_tuning: 0\ntuning_rules: [{}]", 2, "greater than or equal to 1"),
    ],
)
def test_a_bad_rules_file_is_refused_with_its_line_and_a_suggestion(tmp_path, text, line, words):
    (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(InputError) as raised:
        RuleSet.load(tmp_path / "rules.yaml")
    assert f"rules.yaml, line {line}" in str(raised.value)
    assert words in str(raised.value)


def test_a_namespace_pattern_needs_a_scope_before_anything_starts(plugin):
    assert "-A" in plugin.run("watch", "--config", ROOT / "examples/rules.yaml", code=2).stderr
    assert not plugin.home.exists()


@pytest.mark.parametrize(
    ("job_filter", "matches"),
    [
        ({}, True),
        ({"labels": {"team": "ml", "tier": 1, "tune": True}}, True),
        ({"labels": {"team": "ml", "other": "x"}}, False),
        ({"annotations": {"note": None}}, True),
        ({"annotations": {"note": "other"}}, False),
        ({"annotations": {"absent": None}}, False),
        ({"name_pattern": "train"}, True),
        ({"name_pattern": "bert"}, False),
        ({"namespace_pattern": "te.*", "name_pattern": "x"}, False),
        ({"kinds": "pytorchjobs"}, True),
    ],
)
def test_a_filter_needs_all_that_it_names(job_filter, matches):
    labels = {"team": "ml", "tier": "1", "tune": "true"}
    job = live(pytorchjob(name="train-bert"), labels=labels, annotations={"note": ""})
    assert bool(rule_set_of(rules_of(job_filter=job_filter)).first_match(job)) == matches


def test_the_first_matching_rule_wins():
    rule_set = rule_set_of({"tuning_rules": [{"job_filter": {"name_pattern": p}} for p in ("x", "j", "job")]})
    assert rule_set.first_match(live(pytorchjob())).number == 2


@pytest.mark.parametrize(
    "metadata",
    [
        {"labels": {STUDY_LABEL: "a"}},
        {"annotations": {CREATED_BY_ANNOTATION: "PyTorchJobTuner"}},
        {"deletionTimestamp": "2026-01-01T00:00:00Z"},
    ],
)
def test_no_rule_takes_a_trial_or_a_job_that_is_being_deleted(metadata):
    assert eligibility.rule_for(live(pytorchjob(), **metadata), rule_set_of(rules_of(auto=True))) is None


def test_failed_jobs_and_those_of_katib_are_skipped_and_a_suspended_one_waits():
    failed = shell_job("job") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}}
    katib = live(shell_job("job"), ownerReferences=[{"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial"}])
    for job, words in ((failed, "has failed"), (katib, "Katib"), (pytorchjob(), "auto: true")):
        with pytest.raises(InputError, match=words):
            judged(job)
    assert judged(shell_job("job", spec={"runPolicy": {"suspend": True}})) == "suspended"
    assert judged(pytorchjob(), auto=True, maximize=True).settings.objective.direction is None


@pytest.mark.parametrize(("rule", "n_trials", "most"), [({}, None, 10), ({"n_trials": 4}, 4, 4)])
def test_presets_may_end_early_unless_a_number_of_trials_is_asked_for(tmp_path, rule, n_trials, most):
    accepted = judged(pytorchjob(), auto=True, **rule)
    plan = study_thread.prepare(accepted, tmp_path, Inputs()).facts.plan
    assert (plan.n_trials, plan.trial_limit) == (n_trials, most)


def test_cheapest_needs_no_variables_and_the_rule_has_the_last_word():
    job = shell_job("job", config="{cheapest: true, max_slowdown: 50%, prices: {gpu: 0}}")
    own, ruled = judged(job).settings, judged(job, max_slowdown="10%", prices="gpu=3").settings
    assert (own.cheapest, own.max_slowdown, own.prices) == (True, 0.5, None)
    assert (ruled.cheapest, ruled.max_slowdown, ruled.prices) == (True, 0.1, {"gpu": 3})
    assert judged(pytorchjob(), cheapest=True).settings.cheapest
    with pytest.raises(InputError, match="no variables"):
        judged(job, cheapest=False)
    with pytest.raises(InputError, match=r"line 1 \(max_slowdown\).*not a slowdown"):
        judged(shell_job("job", config="{cheapest: true, max_slowdown: 1e9%}"))


@pytest.mark.parametrize(
    ("annotation", "rule", "key", "value", "warns"),
    [
        ({}, {}, "n_trials", 10, False),
        ({"n_trials": 50}, {}, "n_trials", 50, False),
        ({"n_trials": 50}, {"n_trials": 3}, "n_trials", 3, True),
        ({"n_trials": 3}, {"n_trials": 3}, "n_trials", 3, False),
        ({"wait_resources": False}, {"wait_resources": True}, "wait_resources", False, False),
        ({"wait_resources": True}, {"wait_resources": False}, "wait_resources", True, False),
        ({}, {"wait_resources": True}, "wait_resources", True, False),
        ({}, {"maximize": True}, "direction", "maximize", True),
        ({}, {"maximize": False}, "direction", "minimize", False),
        ({"objective": {"regex": "a=(.*)"}}, {}, "direction", "minimize", False),
        ({"n_trials": 10**9}, {}, "n_trials", 200, True),
        ({}, {"n_trials": 500}, "n_trials", 500, False),
        ({}, {}, "timeout_per_trial", 1209600, False),
        ({"objective": {}}, {}, "timeout_per_trial", None, False),
        ({}, {"timeout_per_trial": "1h"}, "timeout_per_trial", 3600, False),
    ],
)
def test_a_rule_and_an_annotation_combine_as_in_zenithtune(annotation, rule, key, value, warns):
    taken = judged(shell_job("job", config=annotation), **rule)
    assert getattr(taken.settings.objective if key == "direction" else taken.settings, key) == value
    assert bool(taken.warnings) == warns


def test_the_rules_default_patches_lie_under_those_of_the_annotation():
    job = shell_job("job", config={"custom_patches": {"spec": {"nprocPerNode": "2"}}})
    defaults = {"spec": {"nprocPerNode": "1", "runPolicy": {"backoffLimit": 0}}}
    merged = judged(job, default_custom_patches=defaults).settings.custom_patches
    assert merged == {"spec": {"nprocPerNode": "2", "runPolicy": {"backoffLimit": 0}}}


def test_with_no_file_only_annotated_jobs_are_taken_and_within_limits():
    rule_set, job = RuleSet.load(None), live(shell_job("job", config={"n_trials": 500}))
    settings, warnings = rule_set.first_match(job).over(annotation_settings(job))
    assert (settings.n_trials, settings.timeout_per_trial, rule_set.limits.max_concurrent_tuning) == (
        20,
        86400,
        2,
    )
    assert "500" in warnings[0]
    assert rule_set.first_match(live(pytorchjob())) is None


@pytest.mark.parametrize(
    "key", ["output_dir", "submit_namespace", "writable", "allow_paths", "trust_jobs", "auto"]
)
def test_an_annotation_cannot_set_what_is_the_rules_to_say(key):
    with pytest.raises(InputError, match=key):
        judged(shell_job("job", config=json.dumps({"variables": [X], key: "x"})))


def test_only_a_job_that_waits_for_capacity_and_has_no_kueue_queue_has_a_demand():
    assert (
        judged(shell_job("job"), wait_resources=True, submit_namespace="lab").size.demand.namespace == "lab"
    )
    assert judged(shell_job("job")).size.demand is None
    queued = live(shell_job("job"), labels={"kueue.x-k8s.io/queue-name": "main"})
    assert judged(queued, wait_resources=True).size.demand is None


def test_jobs_that_differ_only_in_numbers_are_alike_and_a_finished_one_gives_its_time():
    groups = [
        judged(shell_job("job", work)).size.group for work in ("train --seed 1", "train --seed 22", "score")
    ]
    assert groups[0] == groups[1] != groups[2]
    status = {"startTime": "2026-01-01T00:00:00Z", "completionTime": "2026-01-01T00:02:00Z"}
    assert judged(shell_job("job") | {"status": status}).size.guess == 120


def test_a_job_that_is_skipped_for_a_misspelt_key_is_told_so():
    with pytest.raises(InputError, match="Did you mean 'variables'"):
        judged(shell_job("job", config="varaibles: []"))
