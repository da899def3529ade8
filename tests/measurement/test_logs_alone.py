"""What a study makes of a job that the probe cannot see into, in simulated time."""

import json

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study.trials.observer import Observer
from tests.support.paths import SHARED, needs_corpus
from tests.support.simulated import Script, simulated_loop, simulated_store

CORPUS = SHARED / "corpus/timed_logs.json"
LOGS = {log["name"]: log for log in json.loads(CORPUS.read_text())} if CORPUS.is_file() else {}


def study(folder, behave, observer=None):
    plan = Plan((parse_knob("env", "X=fast"),), confirm=0, early_stop=False)
    store = simulated_store(folder / "study", plan)
    simulated_loop(store, behave, observer=observer)[0].run()
    return store


@needs_corpus
@pytest.mark.parametrize("name", LOGS)
def test_each_timed_log_gives_its_pace_or_its_reason(tmp_path, name):
    log = LOGS[name]
    for exit_code in {log["exit"], 0}:  # as behind `| tee`
        script = Script(0, lines=log["events"], exit_code=exit_code)
        store = study(tmp_path / str(exit_code), lambda _, script=script: script)
        assert store.history[0].reason == log["failure"]
    if not log["failure"]:
        assert store.facts.plan.objective.name == ("pace" if log["speed"] else "duration")
        assert store.history[1].value == pytest.approx(store.history[0].value)
        assert bool(store.history[0].measured.pace) == bool(log["speed"])


def printing(line, step_seconds, steps=5000):
    return Script(0, lines=((step * step_seconds, line.format(step) + "\n") for step in range(1, steps)))


@pytest.mark.parametrize("speed", ["", "step_time=0.2", "step_time=0.05", "5.0 it/s", "20.0 it/s", "mfu=0"])
def test_with_a_counter_the_speed_is_pace_whatever_is_printed(tmp_path, speed):
    store = study(tmp_path, lambda _: printing("step {} loss=1.0 " + speed, 0.2))
    assert store.facts.plan.objective.name == "pace"
    assert store.history[0].value == store.history[0].measured.pace.value == pytest.approx(5)


@pytest.mark.parametrize(
    ("speeds", "name", "value"),
    [
        ("step_time=0.2", "step_time", 0.2),
        ("step_time=200 ms", "step_time", 200),
        ("samples/s=160", "samples/s", 160),
        ("step_time=0.05", "duration", 99.8),
        ("step_time=50 ms", "duration", 99.8),
        ("batch_time=0.02 iter_time=0.2", "iter_time", 0.2),
        ("mfu=0.00", "duration", 99.8),
        ("tokens/s=0 step_time=0.2", "step_time", 0.2),
    ],
)
def test_with_no_counter_a_printed_speed_is_picked_unless_it_is_zero_or_a_share(
    tmp_path, speeds, name, value
):
    store = study(tmp_path, lambda _: printing(f"loss=1.0 {speeds}", 0.2, steps=500))
    assert (store.facts.plan.objective.name, store.history[0].value) == (name, pytest.approx(value))


def test_a_speed_that_was_printed_before_training_is_not_picked(tmp_path):
    def lines():
        yield from ((n / 10, f"read {n} shards, samples/s=900\n") for n in range(9))
        yield from ((1 + n / 5, f"step {n} loss=1.0\n") for n in range(1, 999))

    assert study(tmp_path, lambda _: Script(0, lines=lines())).facts.plan.objective.name == "pace"


class Listener(Observer):
    def __init__(self):
        self.warnings, self.heard_at = [], []

    def warning(self, text):
        self.warnings.append((self.heard_at[-1], text))

    def trial_goes_on(self, trial, seconds):
        self.heard_at.append(seconds)


def test_a_silent_job_is_spoken_of_at_once_with_its_cost_and_its_cure(tmp_path):
    listener = Listener()
    study(tmp_path, lambda _: Script(600), listener)
    ((at, text),) = listener.warnings
    assert at == pytest.approx(60) and "whole run" in text and "step 10" in text
    assert listener.heard_at[:3] == pytest.approx([30, 60, 90])
