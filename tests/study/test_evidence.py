"""Each change in a winner, and each `no-gain`, needs evidence."""

import random
from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from tests.support.programs import Program
from tests.support.simulated import simulated_loop, simulated_store

BASE = Program(step_seconds=0.5, total=7200, form="counter")


def study(folder, seconds, *knobs, slowness=lambda _: 1.0, seed=0, **fields):
    """`seconds` gives a step's for a point, and `slowness` the node's for a trial's number."""
    plan = Plan(tuple(parse_knob("env", knob) for knob in knobs), seed=seed, **fields)

    def behave(record):
        luck = random.Random(f"{seed} {record.number}").lognormvariate(0, 0.01)
        program = replace(BASE, step_seconds=seconds(plan.present | record.params))
        return program.script(record.number, luck * slowness(record.number))

    store = simulated_store(folder / "study", plan)
    return simulated_loop(store, behave)[0].run().verdict, store.history


@pytest.mark.parametrize("seed", range(4))
def test_a_knob_that_does_nothing_is_left_out_of_the_winner_for_one_more_run(tmp_path, seed):
    verdict, trials = study(
        tmp_path,
        lambda point: 1 / point["W"],
        "W=1,2,4",
        "THREADS=1,4",
        present={"W": 1},
        seed=seed,
        n_trials=5,
    )
    assert (verdict.name, verdict.params) == ("improved", {"W": 4})
    assert sum(trial.order.trims is not None for trial in trials) == 1


@pytest.mark.parametrize("budget", [250, 400])
def test_the_search_leaves_the_budget_to_take_idle_knobs_back(tmp_path, budget):
    knobs = ("W=1..8", "T=1..8", "U=1..8")
    verdict, trials = study(
        tmp_path, lambda point: 1 / min(point["W"], 4), *knobs, present={"W": 1}, budget=budget
    )
    assert (verdict.name, list(verdict.params)) == ("improved", ["W"])
    assert sum(trial.seconds for trial in trials) <= budget


@pytest.mark.parametrize(("seconds", "kept"), [((1.06, 0.99, 1.06), ["W"]), ((1.07, 0.99, 1.3), ["W", "T"])])
def test_a_change_stays_for_its_gain_and_not_for_one_lucky_trial(tmp_path, seconds, kept):
    def step(point):
        return (seconds[0] if point.get("T") == 1 else seconds[1] if "T" in point else seconds[2]) / point[
            "W"
        ]

    verdict, _ = study(tmp_path, step, "W=1,4", "T=1,2", present={"W": 1}, sampler="grid")
    assert list(verdict.params) == kept


@pytest.mark.parametrize("seed", range(6))
def test_a_gain_of_six_percent_stays_beside_a_large_one(tmp_path, seed):
    def step(point):
        return (1 if point.get("T") == 2 else 1.06) / point["W"]

    verdict, _ = study(tmp_path, step, "W=4", "T=2", present={"W": 1}, seed=seed)
    assert verdict.params == {"W": 4, "T": 2}


def test_changes_that_gain_only_together_both_stay(tmp_path):
    def seconds(point):
        return 0.25 if (point.get("A"), point.get("B")) == (2, 2) else 0.5

    assert study(tmp_path, seconds, "A=1,2", "B=1,2", "C=1,2", sampler="grid")[0].params == {"A": 2, "B": 2}


def test_changes_that_a_constraint_ties_are_not_taken_apart(tmp_path):
    knobs, rule = ("B=1,4", "ACC=1,4", "C=1,2"), ("B * ACC == 4",)
    verdict, trials = study(
        tmp_path, lambda point: 1 / point["B"], *knobs, present={"B": 1, "ACC": 4}, constraints=rule
    )
    assert verdict.params == {"B": 4, "ACC": 1}
    assert all(trial.params.get("B", 1) * trial.params.get("ACC", 4) == 4 for trial in trials)


def one_gain(best):
    return lambda point: 0.5 / 1.75 if point.get("X") == best else 0.5


@pytest.mark.parametrize("best", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "slowness",
    [
        lambda number: 2.2 if number < 3 else 1,
        lambda number: 2.2 if number else 1,
        lambda number: 2.2 * 0.88**number,
    ],
    ids=["a neighbour leaves", "a neighbour comes", "it speeds up all the time"],
)
def test_a_node_that_drifts_does_not_hide_a_gain_behind_no_gain(tmp_path, best, slowness):
    verdict, _ = study(tmp_path, one_gain(best), "X=1..4", slowness=slowness, sampler="grid")
    assert (verdict.name, verdict.params) == ("improved", {"X": best}) or (
        verdict.name == "unconfirmed" and "unchanged job itself" in verdict.note
    )


def test_trials_as_fast_as_the_baseline_may_have_gained_what_the_node_lost(tmp_path):
    def seconds(point):
        return 0.5 / 1.75 if "X" in point else 0.5

    verdict, _ = study(tmp_path, seconds, "X=2,4", slowness=lambda number: 1.75 if number else 1)
    assert verdict.name == "improved" and verdict.speedup == pytest.approx(1.75, rel=0.05)


def test_a_cold_first_run_alone_is_no_drift(tmp_path):
    verdict, _ = study(
        tmp_path, one_gain(9), "X=1..4", slowness=lambda number: 1 if number else 2, sampler="grid"
    )
    assert verdict.name == "no-gain"


def test_trials_that_are_all_slower_are_no_gain_once_the_unchanged_job_has_run_again(tmp_path):
    verdict, trials = study(tmp_path, lambda point: 0.5 * point.get("X", 1), "X=2,3")
    assert (verdict.name, [trial.role for trial in trials]) == (
        "no-gain",
        ["baseline", "search", "search", "confirm"],
    )
