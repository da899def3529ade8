from dataclasses import replace

import pytest

from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.study.trials.early_stopping import capped_estimate, incumbent, runtime_cap

RATE = Plan(objective=Objective("tps", "maximize", "steady", kind="rate"))
STEP = Plan(objective=Objective("time", "minimize", "steady", kind="step-time"))
TIME = Plan(objective=Objective("Elapsed time", "minimize", kind="run-time"))


def ran(value, seconds=10.0, **fields):
    return TrialRecord(0, "search", state="complete", value=value, seconds=seconds, **fields)


def test_the_level_to_beat_is_the_best_one_in_the_objectives_direction():
    history = [ran(5), ran(9), ran(7), TrialRecord(3, "search")]
    assert (incumbent(RATE, history), incumbent(STEP, history), incumbent(RATE, [])) == (9, 5, None)


@pytest.mark.parametrize(
    "plan",
    [
        Plan(objective=Objective("loss", "minimize", "steady")),
        Plan(objective=Objective("tps", "maximize", "last", kind="rate")),
        Plan(objective=Objective("tps", "minimize", "steady", kind="rate")),
        Plan(objective=Objective("duration", "maximize", kind="run-time")),
        replace(RATE, early_stop=False),
        replace(TIME, early_stop=False),
    ],
)
def test_only_steady_speeds_and_run_times_are_stopped(plan):
    assert incumbent(plan, [ran(5)]) is None
    assert runtime_cap(plan, [ran(5)]) is None


def test_a_trial_is_stopped_soon_after_the_best_run_time():
    assert 1100 < runtime_cap(TIME, [ran(3000, 3000), ran(1000, 1000)]) < 1300


def test_the_cap_allows_for_the_longest_start_up_that_was_seen():
    assert runtime_cap(TIME, [ran(1, 3), ran(4, 12)]) > 1 + 8 + 1


@pytest.mark.parametrize("unit", [0.001, 1, 60])
def test_a_run_time_may_be_printed_in_any_usual_unit(unit):
    history = [ran(600 / unit, 630)]
    cap = runtime_cap(TIME, history)
    assert 700 < cap < 820
    assert capped_estimate(TIME, history, cap) == pytest.approx((cap - 30) / unit)


def test_runs_that_did_less_work_or_lost_time_do_not_set_the_cap():
    plain = runtime_cap(TIME, [ran(100, 100)])
    assert runtime_cap(TIME, [ran(100, 150, lost_seconds=50), ran(2, 2, resumed=True)]) == plain
