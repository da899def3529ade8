"""A log that comes through a pipe, some thousand bytes at a time."""

import math
import random
from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from tests.support.programs import Program
from tests.support.simulated import Script, simulated_loop, simulated_store


def buffered(lines, size):
    """As a program that writes to a pipe: when its buffer is full, and at its exit."""
    held, at = "", 0.0
    for at, text in lines:
        held += text
        while len(held) >= size:
            yield at, held[:size]
            held = held[size:]
    yield at, held


def in_chunks(bursts, rng):
    """A burst is read whole, or line by line, or in a few parts with a busy machine's delays between them."""
    parts, delay = rng.choice([(1, 0.0), (200, 1e-5), (3, 0.15)])
    now = 0.0
    for at, text in bursts:
        size = math.ceil(len(text) / parts) or 1
        for start in range(0, len(text), size):
            now = max(now, at) + rng.uniform(0, delay)
            yield now, text[start : start + size]


def study(folder, seed, gain, **fields):
    """The winner prints 2.5 times the speed, whatever its true `gain`. Returns the result and the truth."""
    rng = random.Random(seed)
    step_seconds = rng.uniform(0.1, 0.8)
    total = rng.choice([60, 130, 250, 400, 3000])
    form = rng.choice(["rate", "counter", "time"] if "objective" not in fields else ["rate"])
    base = Program(step_seconds, total, start_up=rng.uniform(1, 10), form=form)
    other = replace(base, step_seconds=step_seconds / 2.5, stall=lambda _: step_seconds * (1 / gain - 0.4))
    sizes = rng.choice([[4096], [8192], [8192, 4096]])  # Python's own buffer, grep's, or one after the other

    def behave(record):
        said = (other if record.params else base).script(record.number).lines
        lines = ((at, text) for at, text in said if isinstance(text, str))  # without the probe's records
        for size in sizes:
            lines = buffered(lines, size)
        return Script(0, lines=in_chunks(lines, random.Random(seed)))

    store = simulated_store(folder / "study", Plan((parse_knob("env", "X=2"),), **fields))
    simulated_loop(store, behave)[0].run()
    return StudyResult.of(store), base.whole_seconds() / other.whole_seconds()


def starts_within_each_run(found):
    for trial in found.trials:
        run = trial.measured
        starts = [run.startup_seconds or 0.0, *(timing.lead_seconds for timing in run.timings.values())]
        if not all(0 <= start <= trial.seconds for start in starts):
            return False
    return True


SEEDS = range(15)
NAMED = [{}, {"objective": speed_objective("samples_per_second")}]


@pytest.mark.parametrize("fields", NAMED, ids=["unnamed", "named"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_slower_job_is_no_gain_whatever_it_prints(tmp_path, seed, fields):
    found, _ = study(tmp_path, seed, 0.85, **fields)
    assert found.verdict.name == "no-gain"
    assert starts_within_each_run(found)


@pytest.mark.parametrize("fields", NAMED, ids=["unnamed", "named"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_true_gain_is_found_at_its_size(tmp_path, seed, fields):
    found, truth = study(tmp_path, seed, 1.6, **fields)
    assert (found.verdict.name, found.verdict.speedup) == ("improved", pytest.approx(truth, rel=0.1))
    assert starts_within_each_run(found)
