import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import optuna
import pytest

from kubectl_zentune import JobFilter, PyTorchJobTuningScheduler, TuningConfig, TuningRule
from kubectl_zentune.config.rules import RuleSettings
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.folders import study_folders
from kubectl_zentune.watch.rules.rules import RuleSet
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until
from tests.support.paths import ROOT


def test_a_script_with_hooks_tunes_new_jobs_and_shutdown_waits_for_them(fake, caplog):
    def converter(trial, job):
        return job.set_env("X", str(trial.suggest_int("x", 1, 3)))

    def extractor(log_path, job):
        return float(Path(log_path).read_text().split("=")[1])

    caplog.set_level(logging.INFO, "zenith-tune")
    fake.trial_seconds = None
    fake.create(pytorchjob(name="old"), "prod-a")
    config = TuningConfig(
        converter, extractor, 3, "found", optuna.samplers.GridSampler({"x": [1, 2, 3]}), True
    )
    scheduler = PyTorchJobTuningScheduler([TuningRule(JobFilter(namespace_pattern="prod-"), config)], 1)
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(scheduler.run)
        try:
            wait_until(lambda: "Watching all namespaces" in caplog.text)
            fake.create(pytorchjob(name="other"), "dev")
            fake.create(pytorchjob(name="new"), "prod-a")
            (trial,) = wait_until(fake.running)
            fake.create(pytorchjob(name="queued"), "prod-b")
            wait_until(lambda: "queued prod-b/queued" in caplog.text)
        finally:
            stopping = pool.submit(scheduler.shutdown)
        wait_until(stopping.running)
        fake.trial_seconds = 0
        fake.finish(trial)
        stopping.result(120)
        (found,) = map(StudyResult.read, study_folders(Path("found")))
        running.result()
    assert sorted(trial.value for trial in found.trials) == [1, 2, 3]
    assert (found.original.name, found.verdict.params) == ("new", {"x": 3})
    assert not [thread for thread in threading.enumerate() if thread.name.startswith(("study-", "announcer"))]


def test_run_returns_at_once_after_shutdown(fake):
    scheduler = PyTorchJobTuningScheduler([TuningRule(JobFilter(), TuningConfig())])
    scheduler.shutdown()
    scheduler.run()
    assert not fake.requests


@pytest.mark.parametrize(
    ("rules", "limits", "words"),
    [
        ([], {}, "tuning_rules cannot be empty"),
        ([{}], {}, "list of TuningRule"),
        (
            [TuningRule(JobFilter(name_pattern="("), TuningConfig())],
            {},
            r"tuning_rules\[0\].job_filter.name_pattern",
        ),
        ([TuningRule(JobFilter(), TuningConfig(n_trials=0))], {}, "n_trials"),
        (
            [TuningRule(JobFilter(), TuningConfig(lambda job: job))],
            {},
            "job_converter has the wrong signature",
        ),
        ([TuningRule(JobFilter(), TuningConfig())], {"max_concurrent_tuning": 0}, "^max_concurrent_tuning"),
    ],
)
def test_bad_arguments_raise_value_error_at_once(rules, limits, words):
    with pytest.raises(ValueError, match=words):
        PyTorchJobTuningScheduler(rules, **limits)


def test_tuning_config_has_each_key_of_a_rule():
    assert {field.name for field in fields(TuningConfig)} == {
        *RuleSettings.model_fields,
        "job_converter",
        "value_extractor",
    }


def test_from_yaml_gives_the_rules_that_watch_reads(tmp_path):
    more = "      objective: {name: loss, direction: minimize}\n"
    more += "      variables: [{name: x, type: int, range: [1, 2]}]\n"
    path = tmp_path / "rules.yaml"
    path.write_text((ROOT / "examples/rules.yaml").read_text() + more)
    scheduler = PyTorchJobTuningScheduler.from_yaml(str(path))
    assert (scheduler.max_concurrent_tuning, scheduler.timeout_per_trial) == (5, 21600)
    assert scheduler.tuning_rules[0].tuning_config.output_dir == "outputs"
    assert scheduler.tuning_rules[1].job_filter.labels == {"zentune": "auto"}
    for ours, theirs in zip(scheduler._rulebook().rules, RuleSet.load(path).rules, strict=True):
        assert ours.filter.model_dump() == theirs.filter.model_dump()
        assert ours.settings.history is False  # a script counts on its `n_trials`
        assert dict(ours.settings) | {"output_dir": None, "history": None} == dict(theirs.settings)
    with pytest.raises(FileNotFoundError):
        PyTorchJobTuningScheduler.from_yaml(tmp_path / "absent.yaml")
