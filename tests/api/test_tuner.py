"""Scripts as ZenithTune's users write them."""

import re

import optuna
import pytest

from kubectl_zentune import CommandBuilder, PyTorchJobTuner
from tests.support.builders import pytorchjob


def job_converter(trial, job):
    job.set_env("X", str(trial.suggest_int("x", 1, 3)))
    command = job.get_command()
    command[-1] = (
        CommandBuilder(command[-1]).update(f"--y {trial.suggest_categorical('y', [10])}").get_command()
    )
    return job.set_command(command)


def value_extractor(log_path):
    with open(log_path) as log:
        x, y = re.search(r"(\d+) --y (\d+)", log.read()).groups()
    return float(x) + float(y)


@pytest.fixture
def tuner(namespace, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", namespace.kubeconfig)
    monkeypatch.chdir(tmp_path)
    namespace.create(pytorchjob("/bin/echo $X --y 0"))
    return lambda **more: PyTorchJobTuner("job", namespace.name, namespace.name, **more)


def test_optimize_runs_that_many_more_trials_and_analyze_writes_the_report(tuner, namespace, tmp_path):
    made = tuner(study_name="mine", maximize=True)
    assert made.optimize(job_converter, value_extractor, 1, {"x": 3}) == (13, {"x": 3, "y": 10})
    made.optimize(job_converter, value_extractor, 3)
    assert [trial.value - trial.params["x"] for trial in made.study.trials] == [10] * 4
    made.analyze(plot_timeline=False)
    page = (tmp_path / "outputs/mine/report.html").read_text()
    assert "History" in page and "Timeline" not in page
    assert made.get_logs() == "--y 0\n" and namespace.trial_jobs() == []


def test_a_study_that_rejects_every_trial_gives_none(tuner):
    assert tuner().optimize(job_converter, lambda log_path, job: None, n_trials=1) == (None, {})


def test_db_path_goes_on_with_a_plain_optuna_study(tuner, tmp_path):
    database = tmp_path / "old/study.db"
    database.parent.mkdir()
    old = optuna.create_study(study_name="old", storage=f"sqlite:///{database}")
    old.optimize(lambda trial: 0 * trial.suggest_int("x", 1, 3), n_trials=2)
    made = tuner(db_path=str(database))
    assert made.optimize(job_converter, value_extractor, n_trials=1)[0] == 0
    assert [trial.value > 10 for trial in made.study.trials] == [False, False, True]
