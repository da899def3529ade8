"""The cluster ends a trial that nobody follows, and that costs a followed one nothing."""

import pytest

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.events import Failure, Waiting
from kubectl_zentune.model.knob import Choices, Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.study.trials.builder import cluster_deadline
from tests.support.simulated import Script, simulated_loop, simulated_store
from tests.workloads.jobs import job, pods

DEADLINE = Failure("timeout", "The node ended the pod at its deadline.")


def run(tmp_path, *scripts, **limits):
    """The study's trials, and the deadline of each job."""
    knobs = (Knob("X", "env", "X", Choices((1, 2), ("1", "2"))),)
    plan = Plan(knobs, Objective("duration", "minimize", source="run-time"), baseline=False, **limits)
    store, played = simulated_store(tmp_path / "study", plan), iter(scripts)
    loop, backend = simulated_loop(store, lambda _: next(played))
    loop.run()
    return store.history, [pods(each.workload)[0]["activeDeadlineSeconds"] for each in backend.runs]


@pytest.mark.parametrize(
    ("limits", "spent", "seconds"),
    [
        ({"timeout_per_trial": 30, "budget": 60}, 0, 75),
        ({"timeout_per_trial": 3600}, 0, 5400),
        ({"budget": 1000}, 900, 200),
        ({"timeout_per_trial": 1e12}, 0, 2**31 - 1),
    ],
)
def test_the_deadline_follows_the_timeout_and_what_is_left_of_the_budget(limits, spent, seconds):
    assert cluster_deadline(Plan(**limits), spent) == seconds


def test_a_trial_that_was_slow_to_start_runs_again_with_more_time(tmp_path):
    cut = Script(5, wait=70, failure=DEADLINE)
    [trial], deadlines = run(tmp_path, cut, Script(20, wait=70), timeout_per_trial=30, n_trials=1)
    assert (trial.value, deadlines) == (20, [75, 1830])


def test_a_slow_start_lengthens_later_deadlines_but_a_queue_does_not(tmp_path):
    queue = [(0, lambda job: Waiting(job, "queued", held=True)), (900, lambda job: Waiting(job, "starting"))]
    _, deadlines = run(tmp_path, Script(5, wait=940, before=queue), Script(5), timeout_per_trial=30)
    assert deadlines == [75, 110]


def test_the_jobs_own_shorter_deadline_is_a_timeout(tmp_path):
    [trial], _ = run(tmp_path, Script(10, failure=DEADLINE), timeout_per_trial=30, n_trials=1)
    assert (trial.reason, trial.attempt) == ("timeout", 0)


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ({}, 3600),
        ({"objective": {"name": "samples_per_second", "direction": "maximize"}}, 3600),
        ({"objective": {"name": "duration", "direction": "minimize"}}, 86400),
        ({"timeout_per_trial": "5h"}, 18000),
    ],
)
def test_a_trial_that_should_take_minutes_gets_an_hour(given, seconds):
    settings = Settings.model_validate(
        {"variables": [{"name": "X", "type": "int", "range": [1, 2]}], **given}
    )
    assert make_plan(job(), settings, Hooks()).timeout_per_trial == seconds
