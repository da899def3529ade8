"""What a finished study tells its user to do next."""

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from tests.support.simulated import Script, simulated_loop, simulated_store


def finish(plugin, space, **fields):
    plan = Plan(
        (parse_knob("env", f"X={space}"),), Objective("duration", "minimize", kind="run-time"), **fields
    )
    store = simulated_store(plugin.home / "study", plan, on_disk=True)
    return simulated_loop(store, lambda record: Script(50 if record.params else 100))[0].run().verdict


@pytest.mark.parametrize("budget", [100, 120])
def test_a_budget_that_left_nothing_measured_is_not_called_no_gain(plugin, budget):
    verdict = finish(plugin, "1..9", budget=budget)
    assert (verdict.name, verdict.speedup) == ("unconfirmed", None)
    assert "tune --resume study --budget" in plugin.run("show").stdout
    assert "The budget ran out" in plugin.run("export", "--force", code=2).stderr


@pytest.mark.parametrize(("space", "is_offered"), [("1..30", True), ("1..10", False)])
def test_a_search_that_the_default_limit_ended_offers_to_go_on(plugin, space, is_offered):
    finish(plugin, space, sampler="random")
    assert ("--n-trials 20" in plugin.run("show").stdout) is is_offered
