"""A page says nothing that a reader would have to puzzle out."""

import random
from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.report.effects import Effects
from kubectl_zentune.results.report.page import render_page
from kubectl_zentune.results.result import StudyResult
from tests.support.builders import pytorchjob
from tests.support.programs import Program, crash_at
from tests.support.simulated import simulated_loop, simulated_store

BASE = Program(step_seconds=1.0, total=7200, form="counter")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """Workers and a switch gain, `NOISE` does nothing, and the most workers run out of memory later."""
    knobs = tuple(parse_knob("env", each) for each in ("WORKERS=1,2,4", "FUSED=false,true", "NOISE=1,2"))

    def behave(record):
        workers, is_fused = record.params.get("WORKERS", 1), record.params.get("FUSED") in (True, "true")
        program = replace(BASE, step_seconds=(0.7 if is_fused else 1) / workers)
        program = replace(program, says=crash_at(300)) if workers == 4 else program
        return program.script(record.number, random.Random(record.number).lognormvariate(0, 0.01))

    job = pytorchjob("python train.py", resources={"limits": {"nvidia.com/gpu": 8}})
    store = simulated_store(tmp_path_factory.mktemp("page") / "study", Plan(knobs, sampler="grid"), job)
    simulated_loop(store, behave)[0].run()
    return StudyResult.of(store)


def test_a_knob_that_is_only_noise_has_no_importance(found):
    assert set(Effects(found.trials).shares) == {"WORKERS", "FUSED"}


def test_the_heat_map_has_a_cell_for_each_pair_that_was_tried_and_no_other(found):
    effects = Effects(
        [trial for trial in found.trials if trial.params.get("WORKERS") != 2 or trial.number % 2]
    )
    across, up = effects.leading_pair()
    tried = {(trial.params["WORKERS"], trial.params["FUSED"]) for trial in effects.scored}
    assert len(effects.cells(across, up)) == len(tried)


def test_the_page_has_one_baseline_the_hours_saved_and_why_the_best_dot_lost(found):
    page = render_page(found)
    assert found.verdict.params["WORKERS"] == 2
    assert "did not win: it did not hold up in fresh runs" in page
    assert "Each run saves 1h1" in page and "or 10 GPU-hours" in page
    assert "<dt>Speed" not in page and "<dt>Result" in page
