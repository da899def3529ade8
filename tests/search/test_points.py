import math
import random
from dataclasses import replace

import optuna
import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import SWITCH, FloatRange, IntRange
from kubectl_zentune.planning.checks import check_space, first_point
from kubectl_zentune.search.search import Search
from tests.support.searches import LOSS, Driver, choices, plan_of
from tests.support.trials import standings, trial_record

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SAMPLERS = ["auto", "tpe", "random", "grid"]
SMALL = {"a": IntRange(1, 3), "b": choices("x", "y")}


def distinct(points):
    return len({tuple(sorted(point.items())) for point in points})


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("result", [1.0, "oom-gpu", None])
def test_a_small_space_is_exhausted_once_and_leaves_no_extra_trial(sampler, result):
    driver = Driver(plan_of(SMALL, sampler=sampler), lambda _: result)
    points = driver.run()
    assert len(points) == distinct(points) == len(driver.study.trials) == 6


@pytest.mark.parametrize(
    "make",
    [
        lambda: optuna.samplers.RandomSampler(0),
        lambda: optuna.samplers.TPESampler(seed=0, n_startup_trials=2),
        lambda: optuna.samplers.GridSampler({"a": [1, 2, 3], "b": ["x", "y"]}, seed=0),
    ],
)
def test_a_users_own_sampler_does_not_repeat_either(make):
    points = Driver(plan_of(SMALL), sampler=make()).run()
    assert len(points) == distinct(points) == 6


def test_a_users_own_sampler_chooses_the_points():
    grid = optuna.samplers.GridSampler({"x": [0.123456, 0.5]}, seed=0)
    points = Driver(plan_of({"x": FloatRange(0, 1)}), sampler=grid).run(2)
    assert {point["x"] for point in points} == {0.123456, 0.5}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_baselines_own_point_is_not_run_again(sampler):
    points = Driver(plan_of(SMALL, sampler=sampler, present={"a": 2, "b": "x"})).run()
    assert len(points) == 5
    assert {"a": 2, "b": "x"} not in points


@pytest.mark.parametrize(
    "present", [{"a": 2}, {"a": 9, "b": "x"}, {"a": "auto", "b": "z"}, {"a": -1, "b": 3}]
)
def test_a_baseline_that_is_partly_known_or_outside_the_space_rules_out_no_point(present):
    assert len(Driver(plan_of(SMALL, present=present)).run()) == 6


def test_without_a_baseline_the_jobs_own_point_comes_first():
    assert Driver(plan_of(SMALL, present={"a": 3, "b": "y"}, baseline=False)).run(1) == [{"a": 3, "b": "y"}]


def test_a_point_that_the_cluster_ended_may_be_tried_again():
    results = iter(["evicted", *[1.0] * 6])
    points = Driver(plan_of(SMALL), lambda _: next(results)).run()
    assert (len(points), distinct(points)) == (7, 6)


def test_repeats_begin_only_when_allowed_and_no_other_point_is_left():
    points = Driver(plan_of(SMALL, allow_repeats=True), lambda p: p["a"]).run(12)
    assert (len(points), distinct(points[:6]), distinct(points[6:])) == (12, 6, 6)


@pytest.mark.parametrize("sampler", ["auto", "tpe", "random"])
def test_a_seed_gives_the_same_points_with_or_without_a_resume(sampler):
    plan = plan_of({"x": FloatRange(0, 1), "n": IntRange(1, 99)}, sampler=sampler, seed=4)
    resumed = Driver(plan, lambda p: 1 + p["x"])
    points = resumed.run(4)
    resumed.search = Search(plan)
    points += resumed.run(4)
    assert distinct(points) == 8
    assert points == Driver(plan, lambda p: 1 + p["x"]).run(8)
    assert points != Driver(replace(plan, seed=5), lambda p: 1 + p["x"]).run(8)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("high", [64, 4096])
def test_an_equation_is_kept_and_all_of_its_solutions_are_found(sampler, high):
    spaces = {"batch-size": IntRange(1, high), "accum": IntRange(1, high), "pin": SWITCH}
    points = Driver(plan_of(spaces, sampler=sampler, constraints=("batch_size * accum == 64",))).run()
    assert len(points) == distinct(points) == 14
    assert all(point["batch-size"] * point["accum"] == 64 for point in points)


def test_a_constraint_on_real_ranges_holds_for_the_rounded_values():
    plan = plan_of({"x": FloatRange(0, 1), "y": FloatRange(0, 1)}, LOSS, constraints=("x + y < 0.5",))
    points = Driver(plan, lambda p: -p["x"] - 2 * p["y"]).run(15)
    assert all(point["x"] + point["y"] < 0.5 for point in points)
    assert max(point["y"] for point in points) > 0.42


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_default_params_come_first_and_the_job_fills_in_the_rest(sampler):
    plan = plan_of(SMALL, sampler=sampler, present={"a": 1, "b": "y"}, default_params={"a": 3})
    assert Driver(plan).run(1) == [{"a": 3, "b": "y"}]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_dry_run_shows_the_point_that_comes_first(sampler):
    plan = plan_of({"a": IntRange(1, 30), "b": IntRange(0, 30)}, sampler=sampler, present={"a": 8, "b": 4})
    assert [first_point(replace(plan, objective=None))] == Driver(plan, lambda _: 37.0).run(1)


@pytest.mark.parametrize(
    ("spaces", "options", "word"),
    [
        (SMALL, {"constraints": ("a > 3",)}, "No point"),
        (SMALL, {"constraints": ("1 > 3",)}, "No point"),
        (SMALL, {"constraints": ("c > 3",)}, "not a knob"),
        (SMALL, {"default_params": {"a": 7}}, "not among"),
        (SMALL, {"default_params": {"a": 1}, "constraints": ("a > 1",)}, "break"),
        ({"x": FloatRange(0, 1)}, {"sampler": "grid"}, "real range"),
    ],
)
def test_a_search_that_could_not_start_is_refused(spaces, options, word):
    with pytest.raises(InputError, match=word):
        check_space(plan_of(spaces, **options))


def test_odd_spaces_give_only_their_own_values():
    spaces = {
        "fixed": choices(77),
        "point": FloatRange(0.5, 0.5),
        "one": IntRange(4, 4),
        "signed": IntRange(-8, 8, 4),
        "huge": IntRange(1, 10**12),
        "log": IntRange(1, 4096, log=True),
        "memory": choices("2Gi", "512Mi", "1Gi"),
        "same": choices("1Gi", "1024Mi"),
        "mixed": choices("auto", 1),
        "narrow": FloatRange(0.9990, 0.9999),
    }
    rng = random.Random(0)
    points = Driver(plan_of(spaces, present={"log": 0, "memory": "3Gi"}), lambda _: 1 + rng.random()).run(8)
    assert distinct(points) == 8
    assert all(point["signed"] % 4 == 0 and 0.999 <= point["narrow"] <= 0.9999 for point in points)


def conditional(trial):
    if trial.suggest_categorical("kind", ["plain", "deep"]) == "deep":
        trial.suggest_int("depth", 1, 4)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_hooks_conditional_space_is_exhausted_without_repeats(sampler):
    for seed in range(4):
        points = Driver(plan_of({}, sampler=sampler, seed=seed), hook=conditional).run()
        assert len(points) == distinct(points) == 5


def test_a_hook_gets_default_params_and_its_space_is_modelled():
    plan = plan_of({}, LOSS, default_params={"x": 4.123456})
    driver = Driver(plan, lambda p: (p["x"] - 1) ** 2, hook=lambda trial: trial.suggest_float("x", -5, 5))
    assert driver.run(12)[0] == {"x": 4.123456}
    assert driver.winner.params["x"] == pytest.approx(1, abs=0.2)
    assert Search(plan).recommend(standings(plan, driver.history)) is driver.winner


def test_auto_finds_the_minimum_of_a_negative_loss_on_real_ranges():
    def loss(p):
        return 1e9 if p["lr"] > 0.03 else (math.log10(p["lr"]) + 3) ** 2 + 4 * (p["drop"] - 0.3) ** 2 - 5

    spaces = {"lr": FloatRange(1e-6, 1e-1, log=True), "drop": FloatRange(0, 0.9)}
    drivers = [Driver(plan_of(spaces, LOSS, seed=seed), loss) for seed in range(5)]
    assert all(driver.run(25) and driver.winner.value < -4.9 for driver in drivers)


def test_auto_moves_away_from_out_of_memory_and_finds_the_edge():
    def cost(p):
        return "oom-gpu" if p["batch"] > 64 else (1 + 30 / p["batch"]) * (1 + 1 / p["workers"])

    spaces = {"batch": choices(*(2**n for n in range(11))), "workers": IntRange(1, 16)}
    for seed in range(5):
        driver = Driver(plan_of(spaces, seed=seed, present={"batch": 8, "workers": 2}), cost)
        assert sum(point["batch"] > 64 for point in driver.run(20)) <= 5
        assert driver.winner.params["batch"] == 64


def test_the_search_settles_after_it_has_found_the_best_and_long_before_the_space_ends():
    plan = plan_of({"a": IntRange(1, 16), "b": IntRange(1, 16)}, present={"a": 2, "b": 2})
    driver = Driver(plan, lambda p: 1 + math.log(p["a"] / 8) ** 2 + 1 / p["b"])
    while not driver.search.is_settled(standings(driver.plan, driver.history)):
        assert len(driver.history) < 30
        driver.run(1)
    assert driver.winner.value < 1.05 * (1 + 1 / 16)


def finds(spaces, present, cost, trials, near):
    """Of five seeds, how many recommend a point that costs `near` or less."""
    drivers = [Driver(plan_of(spaces, seed=seed, present=present), cost) for seed in range(5)]
    return sum(bool(driver.run(trials)) and driver.winner.value <= near for driver in drivers)


def test_auto_crosses_a_plateau_that_slopes_away_from_the_best():
    def cost(p):
        return (0.6 if p["a"] >= 9 and p["b"] >= 9 else 1) * (1 + 0.012 * (p["a"] + p["b"]))

    assert finds({"a": IntRange(1, 12), "b": IntRange(1, 12)}, {"a": 2, "b": 2}, cost, 15, 0.8) >= 4


def test_auto_learns_that_more_shards_take_less_memory():
    def cost(p):
        return "oom-gpu" if p["batch"] / p["shards"] > 4 else (1 + 8 / p["batch"]) * (1 + 0.04 * p["shards"])

    spaces = {"batch": choices(*(2**n for n in range(9))), "shards": choices(*(2**n for n in range(7)))}
    assert finds(spaces, {"batch": 2, "shards": 64}, cost, 15, 1.75) >= 4


def record(number, a, value, **fields):
    return trial_record(number, "search", {"a": a}, state="complete", value=value, **fields)


def test_a_lucky_run_among_slow_neighbours_is_not_recommended():
    values = {10: 1.12, 11: 0.99, 12: 1.13, 13: 1.11, 80: 1.0, 81: 1.01, 82: 1.0}
    history = [record(n, a, value) for n, (a, value) in enumerate(values.items())]
    plan = plan_of({"a": IntRange(1, 100)})
    assert Search(plan).recommend(standings(plan, history)).params["a"] >= 80


def test_a_run_that_resumed_from_a_checkpoint_is_recommended_only_if_alone():
    plan, history = plan_of({"a": IntRange(1, 9)}), [record(0, 1, 0.1, resumed=True), record(1, 2, 5)]
    assert [Search(plan).recommend(standings(plan, history[:count])) for count in range(3)] == [
        None,
        *history,
    ]
