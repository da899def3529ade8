"""What the search takes from a knob's name and from peaks of memory, and that trials overrule it."""

from dataclasses import replace

import numpy as np
import pytest

from kubectl_zentune.model.knob import SWITCH, IntRange, Knob
from kubectl_zentune.search.model.feasibility import feasibility
from kubectl_zentune.search.observations import read_history
from kubectl_zentune.search.search import Search, knob_domain
from tests.support.searches import Driver, choices, plan_of
from tests.support.trials import standings, trial_record

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIZES = choices(1, 2, 4, 8, 16)


def chances(plan, history, points):
    state = read_history(plan, knob_domain(plan.knobs, ()), standings(plan, history))
    return feasibility(state, np.random.default_rng(0))(state.domain.coords_of(points))


def ran(number, params, **fields):
    return trial_record(number, "search", params, state="complete", value=1.0, **fields)


def test_a_split_model_is_tuned_in_a_few_trials_with_few_failures():
    def cost(p):
        activations = p["mbs"] * (6 if p["recompute"] else 40) / p["tp"]
        if 200 / (p["tp"] * p["pp"]) + activations > 80:
            return "oom-gpu"
        return (1.3 if p["recompute"] else 1) + 0.05 * p["tp"] / p["mbs"] + 0.06 * p["tp"] + 0.04 * p["pp"]

    spaces = {"tp": SIZES, "pp": SIZES, "mbs": SIZES, "recompute": SWITCH}
    own = {"tp": 8, "pp": 8, "mbs": 1, "recompute": True}
    best = cost({"tp": 2, "pp": 4, "mbs": 2, "recompute": False})
    drivers = [Driver(plan_of(spaces, seed=seed, present=own), cost) for seed in range(3)]
    points = [point for driver in drivers for point in driver.run(8)]
    assert all(driver.winner.value < 1.08 * best for driver in drivers)
    assert sum(cost(point) == "oom-gpu" for point in points) <= len(points) / 4


def test_a_knob_is_known_by_what_it_sets_whatever_it_is_called():
    plan = replace(plan_of({}), knobs=(Knob("x", "flag", "tensor-model-parallel-size", SIZES),))
    less, more = chances(plan, [ran(0, {"x": 4})], [{"x": 1}, {"x": 16}])
    assert less < 0.6 < 0.9 < more


def test_trials_overrule_a_name_that_misleads():
    def cost(p):
        return "oom-gpu" if p["tp"] > 8 else (1 + 4 / p["tp"]) * (0.8 if p["recompute"] else 1)

    plan = plan_of(
        {"tp": SIZES, "pp": SIZES, "recompute": SWITCH}, present={"tp": 2, "pp": 1, "recompute": False}
    )
    driver = Driver(plan, cost)
    driver.run(15)
    assert driver.winner.value == cost({"tp": 8, "recompute": True})


@pytest.mark.parametrize(
    "peak",
    [
        lambda share: {"gauges": {"peak_gpu_memory": share * 8e10, "gpu_memory": 8e10}},
        lambda share: {"gauges": {"peak_memory": share * 4e9}, "memory_limit": int(4e9)},
    ],
)
def test_peaks_show_the_edge_before_any_trial_has_failed(peak):
    plan = plan_of({"batch": choices(1, 2, 4, 8, 16, 32, 64)})
    history = [ran(n, {"batch": batch}, **peak(0.1 + 0.04 * batch)) for n, batch in enumerate([1, 2, 8])]
    fits, too_big = chances(plan, history, [{"batch": 16}, {"batch": 32}])
    assert fits > 0.75
    assert too_big < 0.2


def test_a_logs_peaks_show_which_knob_made_a_trial_run_out():
    plan = plan_of({"a": SIZES, "b": SIZES})
    points = [{"a": 1, "b": 1}, {"a": 4, "b": 1}, {"a": 1, "b": 4}]
    history = [ran(n, p, metrics={"max_memory_reserved": 10.0 * p["a"] ** 0.7}) for n, p in enumerate(points)]
    history.append(trial_record(3, "search", {"a": 8, "b": 8}, state="failed", reason="oom-gpu"))
    larger_a, larger_b = chances(plan, history, [{"a": 16, "b": 1}, {"a": 2, "b": 16}])
    assert larger_a < 0.2 < 0.7 < larger_b


@pytest.mark.parametrize(("broken", "beyond", "inside"), [((3, 5), 1, 14), ((12, 14), 16, 2)])
def test_a_broken_guard_marks_an_edge_on_either_side_and_cannot_win(broken, beyond, inside):
    plan = plan_of({"batch": IntRange(1, 16)})
    history = [ran(0, {"batch": 8}), ran(1, {"batch": 9})]
    for value in broken:
        history.append(
            trial_record(value, "search", {"batch": value}, state="failed", reason="guard", value=0.1)
        )
    past_the_edge, other_side = chances(plan, history, [{"batch": beyond}, {"batch": inside}])
    assert past_the_edge < 0.15 < 0.4 < other_side
    assert Search(plan).recommend(standings(plan, history)).number in (0, 1)
