import itertools
import random
from dataclasses import replace

import pytest

from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study.phases import confirmation_reserve, next_confirmation
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.significance import student_quantile
from kubectl_zentune.study.verdict import judge
from tests.support.trials import trial_record

TIME = Plan(objective=Objective("duration", "minimize", kind="run-time"))
RATE = Plan(objective=Objective("tps", "maximize", "steady", kind="rate"))  # its runs here go to their end
LOSS = Plan(objective=Objective("loss", "minimize"))
POINT = {"a": 1}


def add(history, role, result, **fields):
    """`result` is a value, or the reason for none."""
    ending = (
        {"state": "failed", "reason": result}
        if isinstance(result, str)
        else {"state": "complete", "value": result}
    )
    history.append(trial_record(len(history), role, seconds=10.0, **ending, **fields))
    return history[-1]


def confirm(plan, history, winner, winners, baselines):
    winners, baselines = itertools.cycle(winners), itertools.cycle(baselines)
    sides = ""
    while order := next_confirmation(Ranking(plan, history), winner):
        sides += "w" if order.params else "b"
        if order.params:
            add(history, "confirm", next(winners), params=winner.params, repeats=winner.number)
        else:
            add(history, "confirm", next(baselines))
    return judge(Ranking(plan, history), winner), sides


def study(plan, first, found, winners=(), baselines=(), **fields):
    history = []
    if first is not None:
        add(history, "baseline", first)
    winner = add(history, "search", found, params=POINT, **fields)
    return confirm(plan, history, winner, winners, baselines)


@pytest.mark.parametrize(("plan", "slow", "fast"), [(TIME, 90, 30), (RATE, 30, 90)])
def test_an_obvious_gain_takes_one_pair(plan, slow, fast):
    verdict, sides = study(plan, slow, fast, [fast], [slow])
    assert (verdict.name, verdict.params, sides) == ("improved", POINT, "wb")
    assert verdict.speedup == pytest.approx(3)
    assert 1.02 < verdict.interval[0] < 3 < verdict.interval[1]


def test_the_run_that_won_is_no_evidence_for_itself():
    verdict, _ = study(TIME, 100, 10, [50], [100])
    assert (verdict.best.value, verdict.speedup) == (50, pytest.approx(2))
    assert study(TIME, 100, 10, [101, 99], [100, 99])[0].name == "no-gain"


def test_a_first_baseline_with_cold_caches_neither_makes_nor_hides_a_gain():
    assert study(TIME, 300, 100, [100, 101], [101, 100])[0].name == "no-gain"
    verdict, _ = study(TIME, 300, 70, [70, 71], [101, 100])
    assert (verdict.name, verdict.baseline.value) == ("improved", pytest.approx(100.5, abs=0.1))


def test_a_small_gain_is_shown_on_a_quiet_cluster_and_left_open_on_a_noisy_one():
    assert study(TIME, 100, 94, [94.1, 93.8, 94.3], [100.2, 99.7, 100.4])[0].name == "improved"
    verdict, sides = study(TIME, 100, 70, [70, 95, 85], [115, 90, 105])
    assert (verdict.name, verdict.params, sides) == ("unconfirmed", POINT, "wbwbwb")
    assert verdict.interval[0] < 1.02


def test_nothing_is_spent_when_the_search_saw_no_gain():
    verdict, sides = study(TIME, 100, 99)
    assert (verdict.name, verdict.params, verdict.best, sides) == ("no-gain", {}, verdict.baseline, "")


def test_a_winner_that_is_clearly_worse_when_run_again_is_dropped_at_once():
    verdict, sides = study(TIME, 100, 80, [130], [100])
    assert (verdict.name, sides) == ("no-gain", "wb")


def test_identical_values_do_not_prove_a_gain_under_two_percent():
    assert study(TIME, 100, 90, [98.5], [100])[0].name == "no-gain"
    assert study(TIME, 100, 90, [90], [100])[0].name == "improved"


@pytest.mark.parametrize(("old", "new"), [(2.0, 1.0), (-1.0, -2.0), (0.0, -1.0), (0.5, 0.0), (0.5, -0.5)])
def test_a_loss_of_any_sign_can_improve_and_has_no_speedup(old, new):
    verdict, _ = study(LOSS, old, new, [new], [old])
    assert (verdict.name, verdict.speedup, verdict.interval) == ("improved", None, None)
    assert study(LOSS, new, old)[0].name == "no-gain"


def test_a_speed_of_zero_has_no_speedup():
    verdict, _ = study(RATE, 0.0, 5.0, [5.0], [0.0])
    assert (verdict.name, verdict.speedup) == ("improved", None)


@pytest.mark.parametrize(
    ("plan", "first", "fields", "word"),
    [
        (replace(TIME, confirm=0), 100, {}, "fresh"),
        (replace(TIME, baseline=False), None, {}, "not run"),
        (TIME, "oom-gpu", {}, "oom-gpu"),
        (TIME, 100, {"resumed": True}, "checkpoint"),
    ],
)
def test_a_gain_that_cannot_be_shown_is_unconfirmed_at_no_cost(plan, first, fields, word):
    verdict, sides = study(plan, first, 20, **fields)
    assert (verdict.name, verdict.params, verdict.interval, sides) == ("unconfirmed", POINT, None, "")
    assert word in verdict.note


def test_a_winner_that_fails_when_run_again_is_not_improved():
    verdict, sides = study(TIME, 100, 90, [90, "oom-gpu"], [100])
    assert (verdict.name, sides) == ("unconfirmed", "wbw")
    assert "oom-gpu" in verdict.note


def test_failed_runs_count_toward_the_limit():
    assert study(TIME, 100, 20, ["evicted"], [100])[1] == "wbwbwb"
    verdict, sides = study(TIME, 100, 20, [20], ["crashed"])
    assert (verdict.name, sides) == ("unconfirmed", "wbwbwb")


def test_confirmations_of_an_earlier_winner_do_not_count_for_a_new_one():
    history = []
    add(history, "baseline", 100)
    confirm(TIME, history, add(history, "search", 30, params=POINT), [30], [100])
    second = add(history, "search", 24, params={"a": 2})
    assert judge(Ranking(TIME, history), second).name == "unconfirmed"
    verdict, sides = confirm(TIME, history, second, [25], [100])
    assert (verdict.name, verdict.speedup, sides) == ("improved", pytest.approx(4), "wb")


def test_a_study_fails_only_when_it_has_no_value_at_all():
    history = []
    add(history, "search", "crashed")
    assert judge(Ranking(TIME, history), None).name == "failed"
    add(history, "baseline", 100)
    assert judge(Ranking(TIME, history), None).name == "no-gain"


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.15])
@pytest.mark.parametrize("limit", [1, 3, 6])
def test_a_gain_of_just_two_percent_is_claimed_in_at_most_one_study_of_twenty(noise, limit):
    rng, plan, claims = random.Random(limit), replace(TIME, confirm=limit), 0
    for _ in range(300):
        old, new = ([mean * rng.lognormvariate(0, noise) for _ in range(7)] for mean in (102, 100))
        claims += study(plan, old.pop(), 50, new, old)[0].name == "improved"
    assert claims <= 15


@pytest.mark.parametrize("noise", [0.3, 0.5])
def test_wild_noise_alone_is_called_a_gain_in_at_most_one_study_of_twenty(noise):
    rng, claims = random.Random(0), 0
    for _ in range(1000):
        runs = [rng.lognormvariate(0, noise) for _ in range(12)]
        claims += study(TIME, runs[0], min(runs[1:6]), runs[6:9], runs[9:])[0].name == "improved"
    assert claims <= 50


def test_the_reserve_covers_one_pair_for_an_obvious_gain_and_two_for_a_small_one():
    def reserve(plan, found):
        history = []
        add(history, "baseline", 100)
        add(history, "search", found)
        return confirmation_reserve(Ranking(plan, history))

    assert 20 <= reserve(TIME, 20) < 30
    assert 40 <= reserve(TIME, 85) < 50
    assert reserve(replace(TIME, confirm=0), 20) == reserve(replace(TIME, baseline=False), 20) == 0


@pytest.mark.parametrize(
    ("freedom", "quantile"), [(1, 12.706), (2, 4.303), (3, 3.182), (4, 2.776), (9, 2.262)]
)
def test_student_quantiles_match_the_tables(freedom, quantile):
    assert student_quantile(0.975, freedom) == pytest.approx(quantile, abs=0.001)


def test_one_pair_does_not_confirm_when_the_unchanged_jobs_own_runs_differ():
    verdict, sides = study(TIME, 130, 20, [20], [100])
    assert (verdict.name, sides) == ("improved", "wbwb")
    assert study(replace(TIME, confirm=1), 130, 20, [20], [100])[0].name == "unconfirmed"


def test_a_neighbour_that_halves_the_speed_of_half_the_runs_is_seldom_taken_for_a_gain():
    rng, claims = random.Random(0), 0
    for _ in range(500):
        runs = [rng.choice([160, 320]) * rng.uniform(0.995, 1.005) for _ in range(10)]
        history = []
        add(history, "baseline", runs[0])
        searched = [add(history, "search", value, params={"a": value}) for value in runs[1:4]]
        winner = max(searched, key=lambda record: record.value)
        claims += confirm(RATE, history, winner, runs[4:7], runs[7:])[0].name == "improved"
    assert claims <= 10
