"""Annotations and hooks that work in ZenithTune 0.5.0 work here."""

import json

import optuna
import pytest

from kubectl_zentune import (
    CommandBuilder,
    PyTorchJob,
    TuningConfig,
    annotation_job_converter,
    annotation_value_extractor,
)
from kubectl_zentune.api.hooks import adapt_hooks
from kubectl_zentune.config.loading import annotation_settings, annotation_warnings
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from tests.support.builders import pytorchjob
from tests.workloads.jobs import job, trial


def annotated(**config):
    made = pytorchjob(master=True)
    made["metadata"]["annotations"] = {CONFIG_ANNOTATION: json.dumps(config)}
    return made


def test_what_zenithtune_passes_over_is_a_warning():
    variables = [
        {"name": "a", "type": "int", "range": [2, 8], "step": 2, "log": True, "description": "threads"},
        {"name": "b", "type": "categorical", "choices": [None, "x"], "target_env": "MODE"},
    ]
    source = annotated(variables=variables, owner="me", seed=1)
    made = annotation_job_converter(optuna.trial.FixedTrial({"a": 6, "b": "None"}), PyTorchJob(source))
    assert [made.get_env(name, "Master") for name in ("A", "MODE")] == ["6", "None"]
    assert annotation_settings(source).seed is None
    said = " ".join(annotation_warnings(source))
    assert all(f"'{key}'" in said for key in ("owner", "seed", "description", "log"))


@pytest.mark.parametrize(
    ("regex", "selector", "value"),
    [
        (r"(?<=loss=)[0-9.]+", "min", 1),
        (r"eval\nloss=([0-9.]+)", "first", 3),
        (r"(?s)eval.*?loss=([0-9.]+)", "mean", 4),
        (r"Total:\s+([0-9.]+)", None, 7.5),
    ],
)
def test_a_regex_needs_no_group_and_may_span_lines(tmp_path, regex, selector, value):
    (tmp_path / "log").write_text("loss=1\neval\nloss=3\nloss=2\neval\nloss=5\nTotal:\n  7.5\n")
    source = PyTorchJob(annotated(objective={"regex": regex, "selector": selector}))
    assert annotation_value_extractor(tmp_path / "log", source) == value


def test_naming_the_default_hooks_in_a_rule_keeps_the_limits_on_annotations():
    assert TuningConfig(annotation_job_converter, annotation_value_extractor) == TuningConfig()


def test_hooks_see_the_fields_that_a_clone_drops_and_safety_edits_still_come_last(tmp_path):
    source = job(spec={"runPolicy": {"suspend": True}})
    source.manifest["metadata"] |= annotated()["metadata"] | {
        "ownerReferences": [{"name": "app"}],
        "uid": "1",
    }

    def converter(_, given):
        assert given["metadata"]["ownerReferences"] and "uid" not in given["metadata"]
        given["spec"]["runPolicy"]["suspend"] = False
        given["spec"]["runPolicy"]["backoffLimit"] = 9
        return given

    hooks = adapt_hooks(converter, lambda _, given: given.has_tuning_config(), print)
    converted = hooks.job_for(None, source.clone(), "trial", source.manifest).manifest
    assert "ownerReferences" not in converted["metadata"]
    made = trial(source.with_manifest(converted)).manifest
    assert not made["spec"].get("runPolicy")
    assert hooks.value_in({"worker-0": tmp_path / "log"}, made, source.manifest) == 1


@pytest.mark.parametrize(
    "command", ["N={} python t.py", "export N={} && python t.py", "env N={} python t.py"]
)
def test_command_builder_updates_a_variable_where_it_stands(command):
    assert CommandBuilder(command.format(1)).update("N=4").get_command() == command.format(4)
    assert CommandBuilder("N=1 python t.py").remove("N").get_command() == "python t.py"
