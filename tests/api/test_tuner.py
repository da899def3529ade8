"""Scripts as ZenithTune's users write them."""

import logging
import re
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest

from kubectl_zentune import CommandBuilder, PyTorchJobTuner
from tests.capacity.clusters import GPU, node, pod
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until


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


def optimize_gpu_job(fake, gpus, **options):
    fake.create(pytorchjob("python train.py --y 0", resources={"limits": {GPU: gpus}}))
    return PyTorchJobTuner("job", **options).optimize(job_converter, lambda log_path: 7.0, n_trials=1)


def test_wait_resources_submits_no_trial_until_it_fits(fake, caplog):
    caplog.set_level(logging.INFO, "zenith-tune")
    fake.create(node("a", gpu=8))
    production = fake.create(pod("production", "a", gpu=1))
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(optimize_gpu_job, fake, 8, wait_resources=True)
        try:
            wait_until(lambda: f"8 {GPU}" in caplog.text or result.done())
            assert "Trial 0 waits" in caplog.text and not fake.trials
        finally:
            fake.delete(production)
        assert (result.result(60)[0], len(fake.trials)) == (7.0, 1)


def test_wait_resources_fails_a_trial_that_could_never_fit_and_submits_nothing(fake, caplog):
    fake.create(node("a", gpu=8))
    assert optimize_gpu_job(fake, 9, wait_resources=True) == (None, {})
    assert f"9 {GPU}" in caplog.text and not fake.trials


def test_without_wait_resources_no_node_is_read(fake):
    assert optimize_gpu_job(fake, 9)[0] == 7.0
    assert not any(path.endswith("/nodes") for _, _, path in fake.requests)
