"""A number means what its source says: the log's names and the probe's are kept apart."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.events import Reading, Sample
from kubectl_zentune.model.metric import GAUGES
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from tests.support.programs import Program
from tests.support.simulated import simulated_loop, simulated_store

BASE = Program(step_seconds=0.5, total=40, form="counter")
FAST = replace(BASE, step_seconds=0.25)


def study(folder, base, other, objective=None, **fields):
    store = simulated_store(folder / "study", Plan((parse_knob("env", "X=2"),), objective, **fields))
    simulated_loop(store, lambda record: (other if record.params else base).script(record.number))[0].run()
    return StudyResult.of(store)


def saying(program, said):
    return replace(program, says=lambda _: said)


@pytest.mark.parametrize("name", sorted(GAUGES))
def test_a_printed_name_is_never_a_gauge(name):
    measurements = Measurements(Plan(), ["a", "b"], None)
    measurements.add(Sample("job", "a", 1.0, Reading(name, 41.0)))
    assert measurements.gauges() == {}
    for pod, value in (("a", 7.0), ("b", 5.0)):
        measurements.add(Sample("job", pod, 2.0, Reading(name, value), "probe"))
    assert measurements.gauges() == {name: 7.0}


def test_the_probes_count_of_bad_losses_is_no_metric_of_the_job():
    measurements = Measurements(Plan(), ["a"], None)
    for name in ("not_finite", "accuracy"):
        measurements.add(Sample("job", "a", 1.0, Reading(name, 50.0), "probe"))
    assert measurements.others(None) == {"accuracy": 50.0}
    assert measurements.health.diverged


def test_a_printed_peak_of_memory_does_not_fail_a_sound_winner(tmp_path):
    base, other = (
        saying(program, f"peak_gpu_memory: {peak} gpu_memory: 42\n")
        for program, peak in ((BASE, 20), (FAST, 41))
    )
    assert study(tmp_path, base, other).verdict.name == "improved"


@pytest.mark.parametrize("name", ["eval_loss", "peak_memory"])
def test_what_only_the_probe_reports_can_be_the_objective(tmp_path, name):
    base, other = (saying(BASE, Reading(name, value)) for value in (900.0, 600.0))
    verdict = study(tmp_path, base, other, named_objective(name, "minimize", None, None)).verdict
    assert (verdict.name, verdict.baseline.value, verdict.best.value) == ("improved", 900, 600)


def test_a_gauge_as_the_objective_is_that_of_the_pod_where_it_is_largest():
    plan = Plan(objective=named_objective("peak_memory", "minimize", None, None))
    measurements = Measurements(plan, ["a", "b"], None)
    for pod, value in (("a", 5.0), ("b", 7.0), ("a", 6.0)):
        measurements.add(Sample("job", pod, 1.0, Reading("peak_memory", value), "probe"))
    assert measurements.series("peak_memory").final()[0] == 7


def test_an_objective_that_the_baseline_printed_is_not_taken_from_the_probe_in_a_trial(tmp_path):
    gauge = Reading("peak_memory", 3.0)
    base = replace(BASE, says=lambda step: gauge if step % 2 else "peak_memory=41\n")
    found = study(tmp_path, base, saying(BASE, gauge), named_objective("peak_memory", "minimize", None, None))
    assert [(trial.value, trial.reason) for trial in found.trials] == [(41, None), (None, "no-metric")]


@pytest.mark.parametrize(("total", "reduce"), [(40, None), (40, "last"), (100_000, None)])
def test_a_named_speed_that_is_always_zero_is_no_metric(tmp_path, total, reduce):
    base = replace(BASE, total=total, says=lambda step: f"mfu={-100 * (step < 5):.2f}\n")
    found = study(tmp_path, base, base, named_objective("mfu", "maximize", reduce, None))
    (baseline,) = found.trials
    assert (found.verdict.name, baseline.reason) == ("failed", "no-metric")
    assert "above zero" in baseline.message and baseline.seconds < 300


@pytest.mark.parametrize(
    ("wait", "verdict", "speedup"), [(0, "improved", 2), (0.15, "improved", 1.25), (0.3, "no-gain", None)]
)
def test_a_named_speed_gains_no_more_than_the_clock_shows(tmp_path, wait, verdict, speedup):
    base, other = (replace(program, form="rate", total=7200) for program in (BASE, FAST))
    other = replace(other, stall=lambda _: wait)
    found = study(tmp_path, base, other, named_objective("samples_per_second", "maximize", None, None))
    assert found.verdict.name == verdict
    assert found.trials[1].measured.printed == pytest.approx(128, rel=0.02)
    assert speedup is None or found.verdict.speedup == pytest.approx(speedup, rel=0.03)


@pytest.mark.parametrize(("form", "verdict"), [("counter", "unconfirmed"), ("rate", "no-gain")])
def test_quicker_steps_of_a_smaller_batch_are_not_taken_for_a_gain(tmp_path, form, verdict):
    base = replace(BASE, form=form, total=7200)
    plan = Plan((parse_knob("env", "BATCH_SIZE=8"),), present={"BATCH_SIZE": 32}, step_work_varies=True)
    store, other = simulated_store(tmp_path / "study", plan), replace(base, batch=8, step_seconds=0.25)
    outcome = simulated_loop(store, lambda run: (other if run.params else base).script(run.number))[0].run()
    assert outcome.verdict.name == verdict


def test_a_rate_that_fell_while_steps_came_faster_shows_smaller_steps_whatever_the_knob(tmp_path):
    base = replace(BASE, form="rate", total=7200)
    found = study(tmp_path, base, replace(base, batch=8, step_seconds=0.25))
    assert (found.verdict.name, found.trials[1].measured.step_size) == (
        "no-gain",
        pytest.approx(0.25, rel=0.03),
    )


def test_a_running_average_after_a_long_compile_does_not_hide_a_gain(tmp_path):
    def averaging(program, compiling):
        def says(step):
            return f"samples_per_second={32 * step / (compiling + step * program.step_seconds):.2f}\n"

        return replace(program, total=7200, start_up=compiling, says=says)

    assert study(tmp_path, averaging(BASE, 1), averaging(FAST, 120)).verdict.name == "improved"
