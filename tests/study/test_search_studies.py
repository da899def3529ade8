"""Whole studies by the shipped loop, in simulated time."""

import itertools
import math
import random

import pytest

from kubectl_zentune.model.events import Failure, Reading
from kubectl_zentune.model.knob import SWITCH, IntRange, Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from tests.support.simulated import Script, simulated_loop, simulated_store

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RUN_TIME = Objective("Elapsed time", "minimize", kind="run-time")
SPEED = Objective("throughput", "maximize", "steady", kind="rate")
SPACES = {"threads": IntRange(1, 8), "workers": IntRange(0, 4)}
OWN = {"threads": 8, "workers": 4}


def study(folder, behave, objective=RUN_TIME, spaces=SPACES, present=OWN, **options):
    knobs = tuple(Knob(name, "env", name, space) for name, space in spaces.items())
    store = simulated_store(folder, Plan(knobs, objective, present=present, **options))
    outcome = simulated_loop(store, lambda record: behave(present | record.params))[0].run()
    return outcome.verdict, store.history


def crowded(point):
    """1.4 s at best, and 5 s as it is."""
    return 1.4 * (1 + 0.33 * (point["threads"] - 1) + 0.06 * point["workers"])


def timed(seconds):
    return Script(2 + seconds, [(2 + seconds, seconds)])


def day_long(step):
    return Script(86400, ((30 + n * step, Reading("throughput", 1 / step, n)) for n in itertools.count(1)))


def test_a_short_job_on_a_noisy_machine_ends_improved_after_little_confirmation(tmp_path):
    confirmations = []
    for seed in range(10):
        rng = random.Random(seed)
        verdict, history = study(
            tmp_path / f"s{seed}",
            lambda p, rng=rng: timed(crowded(p) * rng.lognormvariate(0, 0.15)),
            seed=seed,
        )
        assert verdict.name == "improved"
        assert verdict.params["threads"] <= 2
        confirmations.append(sum(record.role == "confirm" for record in history))
    # Its runs show more noise than one pair assumes, so it takes about two pairs, and not all three.
    assert sum(confirmations) <= 4.5 * len(confirmations)


def test_a_day_long_job_costs_under_a_minute_a_trial(tmp_path):
    verdict, history = study(tmp_path / "s", lambda p: day_long(crowded(p) / 10), SPEED)
    assert (verdict.name, verdict.params) == ("improved", {"threads": 1, "workers": 0})
    assert max(record.seconds for record in history if not record.order.goal.is_long) < 60
    assert [round(record.seconds, -1) for record in history if record.order.goal.is_long] == [120]
    assert len(history) <= 14


@pytest.mark.parametrize("parallel", [1, 4])
def test_the_search_learns_from_runs_that_were_stopped(tmp_path, parallel):
    def valley(point):
        return timed(100 * (1 + math.log(point["threads"] / 6) ** 2))

    options = {"spaces": {"threads": IntRange(1, 64)}, "present": {"threads": 3}, "parallel": parallel}
    verdict, history = study(tmp_path / "s", valley, **options)
    assert any(record.reason == "slower" for record in history)
    assert verdict.params["threads"] in (5, 6, 7)


def test_crashes_at_random_do_not_keep_the_search_from_the_best(tmp_path):
    runs = itertools.count()

    def flaky(point):
        if next(runs) in (2, 5):
            return Script(1, failure=Failure("crashed", "Connection reset by peer"))
        return timed(100 * crowded(point))

    assert study(tmp_path / "s", flaky, n_trials=12)[0].params["threads"] == 1


def test_a_space_of_switches_alone_is_searched(tmp_path):
    effects = {"a": 0.7, "b": 1.3, "c": 0.8, "d": 1.2, "e": 0.85}
    verdict, _ = study(
        tmp_path / "s",
        lambda p: timed(100 * math.prod(effect for name, effect in effects.items() if p[name])),
        spaces=dict.fromkeys(effects, SWITCH),
        present=dict.fromkeys(effects, False),
    )
    assert verdict.params == {name: effect < 1 for name, effect in effects.items()}
