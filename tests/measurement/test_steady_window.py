import itertools
import math
import random
import tracemalloc
from types import SimpleNamespace as Decision

import pytest

from kubectl_zentune.measurement.steady.window import SteadyWindow
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.objective import Objective

RATE = Objective("throughput", "maximize", "steady", kind="rate")
STEP_TIME = Objective("time", "minimize", "steady", kind="step-time")
LOSS = Objective("loss", "minimize", "steady")
SEEDS = range(8)


def steps(seconds, seed=0, noise=0.04):
    """(number, time at its end, duration) of endless steps; `seconds` is a duration or gives one."""
    rng, now = random.Random(seed), 5.0
    for number in itertools.count(1):
        took = (seconds(number) if callable(seconds) else seconds) * rng.lognormvariate(0, noise)
        now += took
        yield number, now, took


def rates(run, every=1, counter=True):
    lap = 5.0
    for number, now, _ in run:
        if number % every == 0:
            yield now, Reading("throughput", every / (now - lap), number if counter else None)
            lap = now


def averages(run, digits=6, counter=True):
    for number, now, _ in run:
        yield now, Reading("throughput", round(number / (now - 5), digits), number if counter else None)


def bar(run, epoch=10**9, burst=0.0):
    """Lightning's bar: the average over the epoch to two decimals, and a clock of whole seconds."""
    began = 5.0
    for number, now, _ in run:
        step = (number - 1) % epoch + 1
        at = (now // burst + 1) * burst if burst else now
        yield at, Reading("it/s", round(step / (now - began), 2), step, elapsed=int(now - began))
        began = now if step == epoch else began


def decided(lines, objective=RATE, incumbent=None, min_window=0.0):
    window = SteadyWindow(objective, min_window)
    for at, reading in itertools.islice(lines, 50_000):
        window.add(at, reading)
        look = window.look()
        if look and look.is_known:
            return Decision(**vars(look.level), slower=False), at
        may_lag = look and incumbent and objective.is_speed
        if may_lag and look.is_slower(objective.loss(math.log(look.level.value / incumbent))):
            return Decision(**vars(look.level), slower=True), at
    raise AssertionError("the level was never known")


def final(values, objective=RATE):
    window = SteadyWindow(objective)
    for index, value in enumerate(values):
        window.add(index / 4, Reading(objective.name, value))
    return window.final()


def compiling(number):
    return {1: 120, 2: 30, 3: 2}.get(number, 0.25)


def slow_start(number):
    return 9 if number < 4 else 3


def stalling(period, stall, pace=0.2):
    return lambda number: pace + stall * (number % period == 0)


def compiling_and_stalling(number):
    return 30 if number == 1 else stalling(20, 4)(number)


def ranks(lines, count, prefixed, counter=True):
    for at, reading in lines:
        for rank in reversed(range(count)):
            step = reading.step if counter else None
            yield at + 0.001 * (count - rank), Reading("x", reading.value, step, rank if prefixed else None)


def buffered(lines, seconds):
    return (((at // seconds + 1) * seconds, reading) for at, reading in lines)


# name: (seed -> lines, true steps per second, latest time of the decision)
# fmt: off
LOGS = {
    "plain": (lambda s: rates(steps(0.25, s)), 4, 30),
    "very fast": (lambda s: rates(steps(0.002, s)), 500, 25),
    "long compile": (lambda s: rates(steps(compiling, s)), 4, 220),
    "slow ramp": (lambda s: rates(steps(lambda n: 0.25 * (1 + 2 * 0.98**n), s)), 4, 240),
    "slow plateau": (lambda s: rates(steps(lambda n: 0.5 if n < 25 else 0.25, s)), 4, 60),
    "late recompile": (lambda s: rates(steps(lambda n: 20 if n == 15 else 0.25, s)), 4, 70),
    "fast start": (lambda s: rates(steps(lambda n: 0.05 if n < 17 else 0.25, s)), 4, 40),
    "once a minute": (lambda s: rates(steps(lambda n: 100 if n == 1 else 1, s), every=60), 1, 500),
    "stall": (lambda s: rates(steps(stalling(20, 4), s)), 2.5, 70),
    "stall, no counter": (lambda s: rates(steps(stalling(20, 4), s), counter=False), 2.5, 70),
    "rare stall": (lambda s: rates(steps(stalling(50, 10), s)), 2.5, 130),
    "small stall": (lambda s: rates(steps(stalling(10, 0.3), s)), 1 / 0.23, 40),
    "every other step": (lambda s: rates(steps(stalling(2, 0.4), s)), 2.5, 70),
    "stall, sparse log": (lambda s: rates(steps(stalling(40, 4), s), every=10), 1 / 0.3, 120),
    "running average": (lambda s: averages(steps(compiling, s)), 4, 220),
    "running average, no counter": (lambda s: averages(steps(compiling, s), counter=False), 4, 220),
    "running average, short start": (lambda s: averages(steps(lambda n: 3 if n == 1 else 0.25, s)), 4, 50),
    "running average, rounded": (lambda s: averages(steps(compiling, s), digits=2), 4, 300),
    "running average, stall": (lambda s: averages(steps(compiling_and_stalling, s)), 2.5, 150),
    "bar": (lambda s: bar(steps(compiling, s)), 4, 220),
    "bar in bursts": (lambda s: bar(steps(compiling, s), burst=15), 4, 260),
    "slow bar": (lambda s: bar(steps(lambda n: 60 if n == 1 else 4.7, s)), 1 / 4.7, 220),
    "bar with epochs": (lambda s: bar(steps(compiling, s), epoch=30), 4, 220),
    "bar with a stall": (lambda s: bar(steps(stalling(20, 4), s)), 2.5, 90),
    "ranks": (lambda s: ranks(rates(steps(compiling, s)), 8, True), 4, 220),
    "ranks, no prefix": (lambda s: ranks(rates(steps(stalling(20, 4), s)), 8, False), 2.5, 70),
    "ranks, unmarked": (lambda s: ranks(rates(steps(stalling(20, 4), s)), 8, False, False), 2.5, 70),
    "ranks, slow start": (lambda s: ranks(rates(steps(slow_start, s)), 64, False, False), 1 / 3, 170),
    "ranks, running average": (lambda s: ranks(averages(steps(compiling, s)), 4, False), 4, 220),
    "buffered output": (lambda s: buffered(rates(steps(0.1, s)), 8), 10, 50),
}
# fmt: on


@pytest.mark.parametrize("name", LOGS)
def test_the_level_is_total_work_over_total_time_after_warm_up(name):
    lines, truth, deadline = LOGS[name]
    for seed in SEEDS:
        level, at = decided(lines(seed))
        assert level.value == pytest.approx(truth, rel=0.04), seed
        assert at <= deadline, seed


@pytest.mark.parametrize("name", [name for name in LOGS if name != "slow plateau"])
def test_a_trial_as_fast_as_the_best_is_not_stopped_as_slower(name):
    lines, truth, _ = LOGS[name]
    assert not any(decided(lines(seed), incumbent=truth)[0].slower for seed in SEEDS)


def test_a_clearly_slower_trial_is_stopped_sooner_and_keeps_its_level():
    level, at = decided(rates(steps(0.5)), incumbent=4)
    assert level.slower
    assert level.value == pytest.approx(2, rel=0.04)
    assert at < decided(rates(steps(0.5)))[1] - 5


def test_a_step_time_is_slower_when_it_is_higher():
    def lines():
        return ((now, Reading("time", 1000 * took, number)) for number, now, took in steps(0.5))

    assert decided(lines(), STEP_TIME, incumbent=300)[0].slower
    assert not decided(lines(), STEP_TIME, incumbent=900)[0].slower


def test_a_pause_that_the_printed_speed_leaves_out_is_counted():
    def lines():
        paused = 0
        for number, now, took in steps(0.2):
            yield now + paused, Reading("time", 1000 * took, number)
            paused += 4 * (number % 20 == 0)

    assert decided(lines(), STEP_TIME)[0].value == pytest.approx(400, rel=0.03)


def test_an_average_over_the_last_few_steps_is_taken_as_printed():
    named = Objective("avg_throughput", "maximize", "steady", kind="rate")
    for seed in SEEDS:
        level, at = decided(rates(steps(0.1, seed, noise=0.1), every=5), named)
        assert level.value == pytest.approx(10, rel=0.04)
        assert at < 60


def test_another_number_on_a_bar_is_not_replaced_by_the_bars_speed():
    lines = ((at, Reading("tokens/s", 9000.0, r.step, elapsed=r.elapsed)) for at, r in bar(steps(0.25)))
    assert decided(lines)[0].value == 9000


def test_a_counter_that_never_moves_does_not_hide_the_readings():
    lines = ((at, Reading("x", reading.value, 0)) for at, reading in rates(steps(0.25)))
    assert decided(lines)[0].value == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize("incumbent", [None, 100])
def test_the_window_is_at_least_as_long_as_asked(incumbent):
    start, end = decided(rates(steps(0.25)), incumbent=incumbent, min_window=90)[0].window
    assert 90 <= end - start < 110


def test_a_very_noisy_job_is_not_measured_for_ever():
    for seed in SEEDS:
        assert decided(rates(steps(0.25, seed, noise=0.8)))[1] < 400


def test_a_value_that_rounding_keeps_still_has_an_error():
    lines = ((now, Reading("x", 0.21, number)) for number, now, _ in steps(4.7))
    level, _ = decided(lines)
    assert level.value == 0.21
    assert level.error == pytest.approx(0.0137, abs=0.001)


@pytest.mark.parametrize("floor", [-3.0, 0.0, 2.0])
def test_a_loss_is_steady_once_it_stops_falling_and_is_never_slower(floor):
    rng = random.Random(0)
    lines = (
        (n / 2, Reading("loss", floor + 5 * 0.97**n + rng.gauss(0, 0.02), n)) for n in itertools.count(1)
    )
    level, _ = decided(lines, LOSS, incumbent=floor - 10)
    assert level.value == pytest.approx(floor, abs=0.08)
    assert not level.slower


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([7.5], 7.5),
        ([0.0], 0.0),
        ([10, 100], 100),
        ([812, 6104, 6231], 6167),
        ([0, 0, 50, 100, 100], 100),
        ([20, 60, 100, 100, 100, 100, 100, 100], 100),
        ([20, 100, 100, 100, 25, 100, 100, 100, 25, 100, 100, 100, 25, 100], 400 / 7),
    ],
)
def test_a_run_that_ends_by_itself_gives_the_level_of_what_there_is(values, expected):
    assert final(values).value == pytest.approx(expected, rel=0.01)


def test_no_readings_give_no_level():
    assert final([]) is None
    assert SteadyWindow(RATE).look() is None


@pytest.mark.parametrize("objective", [RATE, STEP_TIME, LOSS])
@pytest.mark.filterwarnings("error")
def test_any_finite_readings_give_a_finite_level(objective):
    for seed in range(60):
        rng, window, at = random.Random(seed), SteadyWindow(objective), 0.0
        values = rng.sample([0, -100, 1e-300, 1e-9, 1, 1.5, 2, 1e12, 1e308], rng.randint(1, 4))
        for number in range(rng.randint(1, 120)):
            at += rng.choice([0, 0.01, 3])
            step = rng.choice([None, 0, number, number, rng.randrange(50)]) if seed % 2 else number
            elapsed = rng.choice([None, 0, int(at)]) if seed % 3 == 0 else None
            window.add(at, Reading("x", rng.choice(values), step, None, elapsed))
            window.look()
        assert abs(window.final().value) < float("inf")


def test_memory_stays_flat_over_a_long_run():
    window = SteadyWindow(RATE)
    tracemalloc.start()
    for at, reading in itertools.islice(rates(steps(0.25)), 20_000):
        window.add(at, reading)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300_000
    assert window.final().value == pytest.approx(4, rel=0.005)
