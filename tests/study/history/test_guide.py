"""When the trials so far let a search end."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.cost import Cheapest, Resources
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.storage.record import EarlierStudy, Source, StudyRecord
from kubectl_zentune.study.history.choosing import for_resume
from kubectl_zentune.study.history.guide import advice_from, runs_of
from kubectl_zentune.study.history.lessons import rivals_of
from kubectl_zentune.study.ranking import Ranking
from tests.support.trials import trial_record

RATE = Objective("samples/s", "maximize", kind="rate")
PLAN = Plan((parse_knob("env", "X=1..20"),), RATE, present={"X": 1})
SPEEDS = {1: 100.0, 2: 130.0, 3: 160.0, 4: 200.0, 5: 199.0}
DIFFERS, MORE, WIDER, OTHER = "no longer runs", "more trials", "other knobs", "another objective"


def run(x, outcome, used=0, **fields):
    """`outcome` is its value, or why it failed."""
    ending = (
        {"state": "failed", "reason": outcome}
        if isinstance(outcome, str)
        else {"state": "complete", "value": outcome}
    )
    return trial_record(
        x,
        "baseline" if x == 1 else "search",
        {} if x == 1 else {"X": x},
        gauges={"peak_memory": used},
        **ending | fields,
    )


def as_runs(plan, records):
    """The records are ruled on already. Their guard is a limit of 1 on `used`."""
    return runs_of(Ranking(replace(plan, guards=("peak_memory <= 1",), cheapest=None), records))


def earlier(plan=PLAN, *more, is_finished=True, values=SPEEDS):
    runs = as_runs(plan, [*(run(x, value) for x, value in values.items()), *more])
    rivals = rivals_of(plan, {"X": 4}, runs)
    return EarlierStudy("old", 0.0, plan, {"X": 4}, is_finished, rivals, len(runs) - 1, present=plan.present)


def follow(study, plan=PLAN, now=SPEEDS):
    """Whether the search ends once the guide has no more to try, and what it tried."""
    seen = [run(1, now[1])]
    while (advice := advice_from(plan, [study], as_runs(plan, seen), {})).point:
        seen.append(run(advice.point["X"], now[advice.point["X"]]))
    return "holds" if advice.holds else advice.finding, [record.number for record in seen[1:]]


def test_a_rival_that_ties_is_not_run_so_that_luck_cannot_change_the_winner():
    assert follow(earlier()) == ("holds", [4, 3])


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({4: 210.0}, "holds"),
        ({4: 120.0}, DIFFERS),
        ({3: 230.0}, DIFFERS),
        ({3: "crashed"}, DIFFERS),
        ({4: "crashed"}, DIFFERS),
        ({1: 180.0}, DIFFERS),
    ],
)
def test_noise_passes_and_a_change_does_not(change, finding):
    assert finding in follow(earlier(), now=SPEEDS | change)[0]


def test_a_metric_that_is_no_speed_is_judged_by_the_size_of_its_own_leads():
    plan = replace(PLAN, objective=Objective("loss", "minimize"))
    losses = {1: 2.10, 2: 2.06, 3: 2.03, 4: 2.0}
    study = earlier(plan, values=losses)
    assert follow(study, plan, {x: loss + 1 for x, loss in losses.items()}) == ("holds", [4, 3])
    assert DIFFERS in follow(study, plan, losses | {3: 1.99})[0]


def test_the_search_waits_for_a_rival_that_still_runs():
    seen = [run(1, 100.0), run(4, 200.0), trial_record(3, "search", {"X": 3})]
    assert advice_from(PLAN, [earlier()], as_runs(PLAN, seen), {}).waits


@pytest.mark.parametrize(
    ("before", "now", "finding"),
    [
        ({"n_trials": 10}, {"n_trials": 10}, "holds"),
        ({}, {"n_trials": 4}, "holds"),
        ({"n_trials": 10}, {"n_trials": 11}, MORE),
        ({"n_trials": 4}, {}, MORE),
        ({"budget": 600}, {"budget": 1200}, MORE),
        ({"constraints": ("X < 6",)}, {}, WIDER),
        ({}, {"knobs": (parse_knob("env", "X=1..21"),)}, WIDER),
        ({}, {"knobs": (parse_knob("env", "X=2..9"),)}, "holds"),
        ({}, {"guards": ("loss < 3",)}, OTHER),
        ({"cheapest": Cheapest(Resources(1))}, {}, OTHER),
        ({"cheapest": Cheapest(Resources(1))}, {"cheapest": Cheapest(Resources(1), 0.2)}, OTHER),
        ({}, {"objective": Objective("tokens/s", "maximize", kind="rate")}, OTHER),
    ],
)
def test_only_a_study_that_asked_as_much_of_the_same_question_ends_a_search(before, now, finding):
    assert finding in follow(earlier(replace(PLAN, **before)), replace(PLAN, **now))[0]


def test_a_study_that_was_paused_gives_its_winner_and_ends_no_search():
    finding, tried = follow(earlier(is_finished=False))
    assert (MORE in finding, tried) == (True, [4])


def test_a_guard_that_binds_no_more_is_seen_by_its_nearest_miss():
    plan = replace(PLAN, guards=("loss < 3",))
    study = earlier(plan, run(9, "guard", used=1 + 0.9), run(6, "guard", used=1 + 0.1))
    assert follow(study, plan, SPEEDS | {6: "guard"}) == ("holds", [4, 6])
    finding, tried = follow(study, plan, SPEEDS | {6: 300.0})
    assert (DIFFERS in finding, tried) == (True, [4, 6])


def test_a_point_that_ran_out_of_memory_is_not_run_again():
    assert follow(earlier(PLAN, run(8, "oom-gpu"))) == ("holds", [4, 3])


def test_a_resume_with_more_trials_searches_further():
    facts = StudyRecord("id", 0.0, Source({}), PLAN, earlier=(earlier(),), verdict=Verdict("improved"))
    (study,) = for_resume(facts, facts, Settings(n_trials=4), None, has_searched=True)
    assert MORE in follow(study, replace(PLAN, n_trials=4))[0]
