import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.advice import plan_warnings
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob


def plan_with(default_params, hooks):
    settings = Settings(variables=(parse_knob("env", "THREADS=1..4"),), default_params=default_params)
    return make_plan(workload_for(pytorchjob("python train.py")), settings, hooks)


def test_default_params_that_name_no_knob_are_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'THREADS'"):
        plan_with({"THREAD": 2}, Hooks())


@pytest.mark.parametrize("given", [{"depth": 3}, {"depth": 3, "THREADS": 2}])
def test_default_params_may_name_what_a_hook_will_suggest_beside_the_knobs(given):
    assert plan_with(given, Hooks(convert=lambda trial, job: job)).default_params == given


@pytest.mark.parametrize(("reduce", "warns"), [("steady", False), ("last", True)])
def test_a_window_that_nothing_uses_is_warned_of(reduce, warns):
    plan = Plan(objective=Objective("tps", "maximize", reduce, kind="rate"), min_window=30)
    warnings = plan_warnings(plan, workload_for(pytorchjob()))
    assert ["--min-window" in each for each in warnings] == [True] * warns
