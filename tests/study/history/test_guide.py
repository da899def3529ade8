"""When the trials so far let a search end."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.cost import Cheapest, Resources
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord, Verdict
from kubectl_zentune.storage.earlier import EarlierStudy
from kubectl_zentune.storage.record import Source, StudyRecord
from kubectl_zentune.study.history.choosing import for_resume
from kubectl_zentune.study.history.guide import Guide
from kubectl_zentune.study.history.points import points_in

RATE = Objective("samples/s", "maximize", kind="rate")
PLAN = Plan((parse_knob("env", "X=1..20"),), RATE, present={"X": 1})
SPEEDS = {1: 100.0, 2: 130.0, 3: 160.0, 4: 200.0, 5: 199.0}


def run(x, outcome, **fields):
    """`outcome` is its value, or why it failed."""
    ending = (
        {"state": "failed", "reason": outcome}
        if isinstance(outcome, str)
        else {"state": "complete", "value": outcome}
    )
    return TrialRecord(x, "baseline" if x == 1 else "search", {} if x == 1 else {"X": x}, **ending | fields)


def earlier(plan=PLAN, *more, is_finished=True):
    runs = [*(run(x, speed, peak_memory=1000) for x, speed in SPEEDS.items()), *more]
    points = tuple(points_in(plan, runs).values())
    return EarlierStudy("old", 0.0, plan, points, {"X": 4}, is_finished, present=plan.present)


def follow(study, plan=PLAN, now=SPEEDS, peak=1000):
    """The finding once the guide has no more to try, and what it tried."""
    seen = [run(1, now[1])]
    while point := Guide(plan, [study], seen).next_point():
        seen.append(run(point["X"], now[point["X"]], peak_memory=peak))
    return Guide(plan, [study], seen).finding, [record.number for record in seen[1:]]


def test_a_rival_that_ties_is_not_run_so_that_luck_cannot_change_the_winner():
    assert follow(earlier()) == ("holds", [4, 3, 2])


@pytest.mark.parametrize(
    ("change", "finding"),
    [({4: 210.0}, "holds"), ({4: 120.0}, "differs"), ({3: 230.0}, "differs"), ({2: "crashed"}, "differs")],
)
def test_noise_passes_and_a_change_does_not(change, finding):
    assert follow(earlier(), now=SPEEDS | change)[0] == finding


@pytest.mark.parametrize(
    ("before", "now", "finding"),
    [
        ({"n_trials": 10}, {"n_trials": 10}, "holds"),
        ({}, {"n_trials": 4}, "holds"),
        ({"n_trials": 10}, {"n_trials": 11}, "guides"),
        ({"n_trials": 4}, {}, "guides"),
        ({"budget": 600}, {"budget": 1200}, "guides"),
        ({"constraints": ("X < 6",)}, {}, "guides"),
        ({}, {"knobs": (parse_knob("env", "X=1..21"),)}, "guides"),
        ({}, {"knobs": (parse_knob("env", "X=2..9"),)}, "holds"),
        ({}, {"guards": ("loss < 3",)}, "unfit"),
        ({"cheapest": Cheapest(Resources(1))}, {}, "unfit"),
        ({"cheapest": Cheapest(Resources(1))}, {"cheapest": Cheapest(Resources(1), 0.2)}, "unfit"),
        ({}, {"objective": Objective("tokens/s", "maximize", kind="rate")}, "unfit"),
    ],
)
def test_only_a_study_that_asked_as_much_of_the_same_question_ends_a_search(before, now, finding):
    assert follow(earlier(replace(PLAN, **before)), replace(PLAN, **now))[0] == finding


def test_a_study_that_was_paused_guides_with_the_points_that_were_not_run_again():
    seen = [run(x, SPEEDS[x] / 2) for x in (1, 4, 3, 2)]
    (old,) = Guide(PLAN, [earlier(is_finished=False)], seen).old_trials()
    assert (old.number, old.params, old.value) == (-1, {"X": 5}, pytest.approx(199 / 2))


def test_a_guard_that_binds_no_more_is_seen_by_its_nearest_miss():
    plan = replace(PLAN, guards=("loss < 3",))
    study = earlier(plan, run(9, "guard", guard_excess=0.9), run(6, "guard", guard_excess=0.1))
    assert follow(study, plan, SPEEDS | {6: "guard"}) == ("holds", [4, 6, 3])
    assert follow(study, plan, SPEEDS | {6: 300.0}) == ("differs", [4, 6])


def test_a_point_that_ran_out_of_memory_is_not_run_again_but_freed_memory_opens_the_search():
    study = earlier(PLAN, run(8, "oom-gpu"))
    assert follow(study, peak=950) == ("holds", [4, 3, 2])
    assert follow(study, peak=600) == ("differs", [4])
    assert follow(earlier(), peak=600)[0] == "holds"


def test_a_resume_with_more_trials_searches_further():
    facts = StudyRecord("id", 0.0, Source({}), PLAN, earlier=(earlier(),), verdict=Verdict("improved"))
    (study,) = for_resume(facts, facts, Settings(n_trials=4), None, has_searched=True)
    assert follow(study, replace(PLAN, n_trials=4))[0] == "guides"
