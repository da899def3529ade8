import itertools
import math
import random
import tracemalloc
from types import SimpleNamespace as Decision

import pytest

from kubectl_zentune.logs.counters.reader import CounterReader
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.measurement.series import Series
from kubectl_zentune.measurement.speed import Speedometer
from kubectl_zentune.model.events import Progress, Reading, Sample
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan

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


def counted(lines):
    """As a log whose counter is read too, whatever speed it prints beside it."""
    for at, reading in lines:
        yield at, reading
        yield at, Progress("job", "pod", at, "counter", reading.step)


def averages(run, digits=6):
    return counted((now, Reading("throughput", round(n / (now - 5), digits), n)) for n, now, _ in run)


def bar(run, epoch=10**9, burst=0.0):
    """Lightning's bar: the average over the epoch to two decimals, and a clock of whole seconds."""
    began, counters = 5.0, CounterReader("job", "pod")
    reader = LogReader(counters=counters)
    held, held_until = "", 0.0
    for number, now, _ in run:
        step = (number - 1) % epoch + 1
        at = (now // burst + 1) * burst if burst else now
        if at > held_until:
            reader.feed(held.encode(), held_until)
            yield from ((held_until, event) for event in counters.take())
            held, held_until = "", at
        clock = "{:02}:{:02}".format(*divmod(int(now - began), 60))
        figures = f"{step}/{epoch} [{clock}<00:09, {step / (now - began):.2f}it/s]"
        held += f"\rEpoch {(number - 1) // epoch}:  5%|#| {figures}\r"
        began = now if step == epoch else began


def decided(lines, objective=None, incumbent=None, min_window=0.0):
    """With no objective, it is the pace of a counter, or else the printed speed."""
    plan = Plan(objective=objective, min_window=min_window)
    measurements = Measurements(plan, ["pod"], None)
    meter = Speedometer(plan, measurements)
    for at, said in itertools.islice(lines, 50_000):
        measurements.add(Sample("job", "pod", at, said) if isinstance(said, Reading) else said)
        score, look = meter.look() or (None, None)
        if look and look.is_known:
            return Decision(**vars(look.level) | {"value": score.value}, slower=False), at
        may_lag = look and incumbent and score.objective.is_speed
        if may_lag and look.is_slower(score.objective.loss(math.log(look.level.value / incumbent))):
            return Decision(**vars(look.level), slower=True), at
    raise AssertionError("the level was never known")


def series_of(lines, objective=RATE):
    series = Series(objective, "pod")
    for at, reading in lines:
        series.add(Sample("job", "pod", at, reading))
    return series


def final(values):
    return series_of((index / 4, Reading("x", value)) for index, value in enumerate(values)).final()[0]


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
            yield (
                at + 0.001 * (count - rank),
                Reading("throughput", reading.value, step, rank if prefixed else None),
            )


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
    "ranks, by the clock": (lambda s: counted(ranks(rates(steps(compiling, s)), 4, False)), 4, 220),
    "by the clock": (lambda s: counted(rates(steps(0.25, s))), 4, 30),
    "ramp by the clock": (lambda s: counted(rates(steps(lambda n: 0.25 * (1 + 2 * 0.98**n), s))), 4, 240),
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
        lines = rates(steps(0.1, seed, noise=0.1), every=5)
        level, at = decided(((at, each._replace(name=named.name)) for at, each in lines), named)
        assert level.value == pytest.approx(10, rel=0.04)
        assert at < 60


def test_another_number_on_a_bar_is_not_replaced_by_the_bars_speed():
    lines = counted((now, Reading("tokens/s", 9000.0, n, elapsed=int(now))) for n, now, _ in steps(0.25))
    assert decided(lines, speed_objective("tokens/s"))[0].value == 9000


def test_a_counter_that_never_moves_does_not_hide_the_readings():
    lines = ((at, Reading("throughput", reading.value, 0)) for at, reading in rates(steps(0.25)))
    assert decided(lines)[0].value == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize("incumbent", [None, 100])
def test_the_window_is_at_least_as_long_as_asked(incumbent):
    start, end = decided(rates(steps(0.25)), incumbent=incumbent, min_window=90)[0].window
    assert 90 <= end - start < 110


def test_a_very_noisy_job_is_not_measured_for_ever():
    for seed in SEEDS:
        assert decided(rates(steps(0.25, seed, noise=0.8)))[1] < 400


def test_a_value_that_rounding_keeps_still_has_an_error():
    lines = ((now, Reading("throughput", 0.21, number)) for number, now, _ in steps(4.7))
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
        ([10, 100], 100),
        ([812, 6104, 6231], 6167),
        ([0, 0, 50, 100, 100], 100),
        ([20, 60, 100, 100, 100, 100, 100, 100], 100),
        ([20, 100, 100, 100, 25, 100, 100, 100, 25, 100, 100, 100, 25, 100], 400 / 7),
    ],
)
def test_a_run_that_ends_by_itself_gives_the_level_of_what_there_is(values, expected):
    assert final(values) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("values", [[], [0.0], [-100.0, 0.0, 0.0]])
def test_no_readings_give_no_level_and_neither_does_a_speed_of_zero(values):
    series = series_of((at, Reading("x", value)) for at, value in enumerate(values))
    assert (series.count, series.look(), series.final()[1]) == (0, None, None)


@pytest.mark.parametrize("objective", [RATE, STEP_TIME, LOSS])
@pytest.mark.filterwarnings("error")
def test_any_finite_readings_give_a_finite_level(objective):
    for seed in range(60):
        rng, series, at = random.Random(seed), Series(objective, "pod"), 0.0
        values = rng.sample([0, -100, 1e-300, 1e-9, 1, 1.5, 2, 1e12, 1e308], rng.randint(1, 4))
        for number in range(rng.randint(1, 120)):
            at += rng.choice([0, 0.01, 3])
            step = rng.choice([None, 0, number, number, rng.randrange(50)]) if seed % 2 else number
            elapsed = rng.choice([None, 0, int(at)]) if seed % 3 == 0 else None
            series.add(Sample("job", "pod", at, Reading("x", rng.choice(values), step, None, elapsed)))
            series.look()
        assert math.isfinite(series.final()[0]) or not series.count


def test_memory_stays_flat_over_a_long_run():
    tracemalloc.start()
    series = series_of(itertools.islice(rates(steps(0.25)), 20_000))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 300_000
    assert series.final()[0] == pytest.approx(4, rel=0.005)
