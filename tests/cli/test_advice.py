"""The resume that an unconfirmed result advises must lead somewhere."""

import itertools
import shlex
from dataclasses import replace

import pytest

from kubectl_zentune.cli.terminal.summary import _next_commands
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.planner import revise_plan
from kubectl_zentune.results.result import StudyResult
from tests.support.programs import Program, crash_at
from tests.support.simulated import simulated_loop, simulated_store

BASE = Program(step_seconds=0.5, total=7200, form="counter")
FAST = replace(BASE, step_seconds=0.25)


def noisy(record):
    slowness = [1.0, 1.0, 1.0, 1.15, 1.2, 0.9][record.number % 6]
    return (replace(BASE, step_seconds=0.38) if record.params else BASE).script(record.number, slowness)


def playing(base, tuned):
    return lambda record: (tuned if record.params else base).script(record.number)


@pytest.mark.parametrize(
    ("behave", "limits", "option"),
    [
        (noisy, {}, "--confirm"),
        (playing(BASE, FAST), {"confirm": 0}, "--confirm"),
        (playing(BASE, FAST), {"budget": 20}, "--budget"),
        (playing(BASE, FAST), {"budget": 80}, "--budget"),
        (playing(BASE, FAST), {"timeout_per_trial": 60}, "--timeout-per-trial"),
        (playing(BASE, replace(FAST, says=crash_at(200, "crashed"))), {}, None),
        (playing(BASE, FAST), {"baseline": False}, None),
    ],
)
def test_a_resume_is_advised_only_with_options_that_let_it_run_more(tmp_path, behave, limits, option):
    store = simulated_store(tmp_path / "study", Plan((parse_knob("env", "X=2"),), **limits))
    if not store.facts.plan.baseline:
        store.update(
            plan=replace(store.facts.plan, objective=named_objective("pace", "maximize", None, None))
        )
    assert simulated_loop(store, behave)[0].run().verdict.name == "unconfirmed"
    words = shlex.split(_next_commands(StudyResult.of(store))[0])
    assert option in words if option else words[0] == "report"
    if option:
        given = {word[2:].replace("-", "_"): value for word, value in itertools.pairwise(words[3:])}
        limits = {key: given[key] for key in given.keys() & {"confirm", "budget", "timeout_per_trial"}}
        settings = Settings.model_validate(limits, strict=False)
        before = len(store.history)
        store.update(plan=revise_plan(store.facts.plan, settings, "study"))
        simulated_loop(store, behave)[0].run()
        assert len(store.history) > before
