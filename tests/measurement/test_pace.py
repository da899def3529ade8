"""`pace`, from scripted progress events."""

import random

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.events import Progress, Reading
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from tests.support.simulated import Script, simulated_loop, simulated_store


def training(step_seconds, batch=32, start=20.0, total=50_000, probed=None, counted=False, printed=None):
    """`step_seconds` gives each step's time from its number. The probe goes silent after `probed` steps."""

    def events():
        at = start
        for step in range(1, total + 1):
            took = step_seconds(step)
            at += took
            if probed is None or step <= probed:
                yield at, Progress("", "", at, "probe", step, batch and batch * step, total)
            if counted:
                yield at, Progress("", "", at, "counter", step)
            if printed:
                yield at, Reading(printed, 7.0, step)

    return Script(1e9, events())


def study(folder, behave, objective=None, **fields):
    plan = Plan((parse_knob("env", "X=2"),), objective, present={"X": 1}, confirm=0, **fields)
    store = simulated_store(folder / "study", plan)
    simulated_loop(store, behave)[0].run()
    return StudyResult.of(store)


@pytest.mark.parametrize(("batch", "unit", "value"), [(32, "samples/s", 160), (None, "steps/s", 5)])
def test_the_probes_pace_comes_before_a_printed_speed(tmp_path, batch, unit, value):
    found = study(tmp_path, lambda r: training(lambda _: 0.1 if r.params else 0.2, batch, printed="tokens/s"))
    objective = found.document()["objective"]
    assert (objective["name"], objective["unit"], objective["source"]) == ("pace", unit, "probe")
    baseline, trial = found.trials
    assert (baseline.value, trial.value) == (pytest.approx(value), pytest.approx(2 * value))
    assert (baseline.measured.pace.value, baseline.measured.pace.unit) == (pytest.approx(value), unit)
    assert baseline.measured.startup_seconds == pytest.approx(20)
    assert baseline.measured.projected_seconds == pytest.approx(10_020)


def test_larger_steps_are_compared_by_their_samples(tmp_path):
    found = study(tmp_path, lambda r: training(lambda _: 0.3, 64) if r.params else training(lambda _: 0.2))
    assert found.trials[1].value == pytest.approx(64 / 0.3)


@pytest.mark.parametrize("probed", [0, 3, 20])
def test_a_trial_whose_probe_goes_silent_is_measured_by_the_log_in_the_same_unit(tmp_path, probed):
    def behave(record):
        if record.params:
            return training(lambda _: 0.1, probed=probed, counted=True)
        return training(lambda _: 0.2, counted=True)

    trial = study(tmp_path, behave).trials[1]
    assert trial.value == pytest.approx(320)
    assert trial.seconds < 60


@pytest.mark.parametrize(("printed", "value"), [(None, 160), ("pace", 7)])
def test_a_logs_own_pace_still_wins(tmp_path, printed, value):
    def behave(record):
        script = training(lambda _: 0.2, total=200, printed=printed)
        script.seconds = 60
        return script

    found = study(tmp_path, behave, named_objective("pace", "maximize", None, None))
    assert [trial.value for trial in found.trials] == [pytest.approx(value)] * 2


def busy_machine(rng):
    load = [rng.lognormvariate(0, 0.5) for _ in range(1000)]
    return lambda step: 0.1 * load[step // 30] * rng.lognormvariate(0, 0.5) + 2 * (rng.random() < 0.005)


@pytest.mark.parametrize(
    "shape",
    [
        busy_machine,
        lambda rng: lambda step: rng.uniform(0.15, 0.25) + 1.0 * (step % 20 == 0),
        lambda rng: lambda step: rng.uniform(0.1, 0.3) + 8.0 * (step % 40 == 0),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_a_window_ends_whatever_the_noise_and_the_stalls(tmp_path, shape, seed):
    found = study(tmp_path, lambda _: training(shape(random.Random(seed))), early_stop=False)
    assert all(trial.state == "complete" and trial.seconds < 90 for trial in found.trials)
