"""When a running trial is ended."""

import math
from dataclasses import replace

import pytest

from kubectl_zentune.measurement.steady.window import Level, Look
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Ruling
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.trials.stopping import Moment, deadline, decide
from tests.support.trials import trial_record

RATE = Plan(objective=Objective("tps", "maximize", "steady", kind="rate"))
STEP = Plan(objective=Objective("time", "minimize", "steady", kind="step-time"))
TIME = Plan(objective=Objective("Elapsed time", "minimize", kind="run-time"))


def ran(value, seconds=10.0, **fields):
    return trial_record(0, "search", state="complete", value=value, seconds=seconds, **fields)


def ranking(plan, history):
    return Ranking(plan, [replace(record, number=number) for number, record in enumerate(history)])


def is_stopped(plan, history, level):
    look = (
        Look(Level(level, 0.0, (1.0, 9.0)), may_give_up=True) if plan.objective.reduce == "steady" else None
    )
    running = trial_record(9, "search", value=level if look else None, cut_short=True)
    return decide(ranking(plan, history), running, Moment(9.0, look=look)) is not None


def cap(plan, history):
    seconds, ruling = deadline(ranking(plan, history), trial_record(9, "search"), Moment(0.0))
    return seconds if ruling.reason == "slower" else None


def test_the_level_to_beat_is_the_best_one_in_the_objectives_direction():
    history = [ran(5), ran(9), ran(7), trial_record(3, "search")]
    assert [is_stopped(RATE, history, level) for level in (7, 9)] == [True, False]
    assert [is_stopped(STEP, history, level) for level in (7, 5)] == [True, False]
    assert not is_stopped(RATE, [], 1)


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
    assert not any(is_stopped(plan, [ran(5)], level) for level in (0.1, 500))
    assert cap(plan, [ran(5)]) is None


def test_a_trial_is_stopped_soon_after_the_best_run_time():
    assert 1100 < cap(TIME, [ran(3000, 3000), ran(1000, 1000)]) < 1300


def test_the_cap_allows_for_the_longest_start_up_that_was_seen():
    assert cap(TIME, [ran(1, 3), ran(4, 12)]) > 1 + 8 + 1


@pytest.mark.parametrize("unit", [0.001, 1, 60])
def test_a_run_time_may_be_printed_in_any_usual_unit(unit):
    best = ran(600 / unit, 630)
    seconds = cap(TIME, [best])
    assert 700 < seconds < 820
    stopped = trial_record(1, "search", state="stopped", reason="slower", seconds=seconds, cut_short=True)
    first, second = ranking(TIME, [best, stopped]).standings
    assert math.exp(second.loss - first.loss) == pytest.approx(seconds / 630)


def test_runs_that_did_less_work_or_lost_time_do_not_set_the_cap():
    assert cap(TIME, [ran(100, 100, lost_seconds=50), ran(2, 2, resumed=True)]) == cap(TIME, [ran(100, 100)])


@pytest.mark.parametrize(
    ("reason", "is_known", "state"),
    [("read-only", True, "complete"), ("read-only", False, "failed"), ("oom-gpu", True, "failed")],
)
def test_a_run_that_fails_at_a_save_keeps_a_speed_that_is_known(reason, is_known, state):
    look = Look(Level(5.0, 0.0, (1.0, 9.0)), is_known=is_known)
    now = Moment(9.0, Ruling("failed", reason), look)
    assert decide(ranking(RATE, []), trial_record(9, "search", value=5.0), now).state == state
