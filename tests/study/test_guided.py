"""Studies that the profile guides, in simulated time."""

import random
from dataclasses import replace

import pytest

from kubectl_zentune.cli.terminal.progress import Progress
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.planning.remedies import cost_of
from kubectl_zentune.study.forecast import forecast
from kubectl_zentune.study.history.guide import advise
from kubectl_zentune.study.history.lessons import lesson_of
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.trials.observer import Observer
from tests.support.profiled import CHECKPOINTING, ProfiledJob, profiled_study
from tests.support.simulated import simulated_loop

STARVED = ProfiledJob(loading=1.0)
SLOW = ProfiledJob(per_pass=0.05, loading=2.0, collecting=0.3, batch=2, accum=8, checkpointing=True)
OUTGROWN = ProfiledJob(per_pass=0.1, batch=2, accum=8, best_batch=8, cores=1, gpus=0)
ALL_FIXES = {"workers": 8, "batch-size": 16, "accum": 1, CHECKPOINTING: False, "code.gc_collect": "false"}


@pytest.fixture
def study(tmp_path):
    def run(model, *knobs, **settings):
        store, loop = profiled_study(tmp_path, model, *knobs, **settings)
        return loop.run().verdict, store.history

    return run


def changes(model, params):
    return {name: value for name, value in params.items() if model.own.get(name) != value}


def searched(trials):
    return [trial for trial in trials if trial.role == "search"]


def test_the_first_trial_has_every_fix_and_goes_on_as_the_long_run(study):
    verdict, trials = study(SLOW)
    assert [trial.role for trial in trials] == ["baseline", "search", "confirm"]
    assert (verdict.name, verdict.params) == ("improved", ALL_FIXES)
    assert trials[1].measured.has_lasted and trials[2].is_unchanged_job
    assert verdict.speedup == pytest.approx(SLOW.whole_seconds({}) / SLOW.whole_seconds(ALL_FIXES), rel=0.08)


def test_workers_cover_the_load_and_no_more(study):
    assert study(replace(STARVED, loading=0.2, cores=16))[0].params == {"workers": 4}


def test_the_batch_is_the_largest_that_fits(study):
    verdict, trials = study(ProfiledJob(per_pass=0.1, batch=2, accum=8, activations=0.055))
    assert verdict.params["batch-size"] == 8 and len(searched(trials)) == 1


@pytest.mark.parametrize("culprit", ["workers", "batch-size", CHECKPOINTING, "code.gc_collect"])
@pytest.mark.parametrize("after", [0, 60], ids=["at once", "in the long run"])
def test_the_change_that_crashes_is_found_and_the_rest_is_kept(study, culprit, after):
    model = replace(SLOW, loading=0.5, crashes={culprit: after})
    verdict, trials = study(model)
    best = {name: value for name, value in ALL_FIXES.items() if name != culprit}
    best |= {"accum": 8} if culprit == "batch-size" else {}
    assert verdict.name == "improved" and culprit not in changes(model, verdict.params)
    assert model.whole_seconds(verdict.params) <= 1.05 * model.whole_seconds(best)
    assert len(searched(trials)) <= 6


def test_a_change_that_does_nothing_is_taken_back(study):
    model = replace(STARVED, checkpointing=True, is_checkpointing_idle=True)
    verdict, _ = study(model)
    assert (verdict.name, changes(model, verdict.params).keys()) == ("improved", {"workers"})


def test_a_run_that_takes_a_change_back_comes_after_the_long_run(study):
    model = ProfiledJob(loading=1.0, loading_cpu=1.0, workers=8, cores=1, gpus=0, per_pass=0.5, accum=8)
    verdict, trials = study(model)
    assert verdict.name == "improved" and trials[1].goes_on and any(each.order.trims == 1 for each in trials)
    assert not any(trial.order.goal.is_long for trial in trials[2:])


@pytest.mark.parametrize("gpus", [0, 1])
def test_a_healthy_job_is_told_so_and_why_in_three_runs(study, gpus):
    verdict, trials = study(ProfiledJob(workers=2, loading=0.1, gpus=gpus))
    assert verdict.name == "no-gain" and len(trials) <= 3
    assert "Its time goes to backward" in verdict.note


def test_no_worker_is_added_where_every_core_is_busy(study):
    verdict, trials = study(replace(STARVED, loading_cpu=1.0, cores=1, gpus=0))
    assert (verdict.name, len(trials)) == ("no-gain", 1) and "uses all of its CPU" in verdict.note


def test_workers_that_crowd_the_cores_are_taken_away(study):
    verdict, _ = study(ProfiledJob(loading=1.0, loading_cpu=1.0, workers=8, cores=1, gpus=0))
    assert (verdict.name, verdict.params) == ("improved", {"workers": 0})


def test_on_a_cpu_the_largest_batch_is_held_against_the_next(study):
    assert study(OUTGROWN)[0].params["batch-size"] == 8


def test_a_batch_that_breaks_a_guard_gives_way_to_a_smaller_one(study):
    verdict, _ = study(ProfiledJob(per_pass=0.1, batch=2, accum=8), guards=["peak_memory <= 9e6"])
    assert (verdict.name, verdict.params["batch-size"]) == ("improved", 8)


@pytest.mark.parametrize(
    ("name", "cost"), [("cache", "input"), ("empty_cache", "garbage-collection"), ("use_cache", "passes")]
)
def test_only_a_cache_of_data_acts_on_input(name, cost):
    assert cost_of(parse_knob("flag", f"{name}=0,1")) == cost


def test_more_cpu_comes_with_the_workers_that_use_it(study):
    verdict, _ = study(replace(STARVED, loading_cpu=1.0, cores=1, gpus=0), allow="resources")
    assert verdict.params["cpu"] > 1 and verdict.params["workers"] > 1


def test_a_gain_that_would_not_pay_for_its_run_is_left(study):
    short = ProfiledJob(loading=0.03, start_up=20.0, steps=100)
    assert len(study(short)[1]) == 1


def test_a_winner_that_only_a_busy_neighbour_made_is_not_improved(study):
    idle = ProfiledJob(batch=2, accum=8)
    verdict, _ = study(idle, slowness=lambda run, _: 2.0 if run.number in (0, 2) else 1.0)
    assert verdict.name != "improved"


def restless(seed):
    """A node whose speed changes between runs, and a minute into each."""

    def slowness(run, now):
        assert run.number < 25, "the study does not end"
        return random.Random(f"{seed} {run.number} {now > 60}").choice([1, 1, 1.5, 2.7])

    return slowness


@pytest.mark.parametrize("seed", [0, 18, 70, 72, 110, 118])
def test_on_a_restless_node_a_study_ends_and_names_no_slower_winner(study, seed):
    verdict, _ = study(OUTGROWN, seed=seed, slowness=restless(seed))
    assert not verdict.params or verdict.speedup >= 1


def test_a_winner_whose_long_run_was_followed_by_anothers_runs_again_before_the_unchanged_job(study):
    _, trials = study(OUTGROWN, slowness=restless(0))
    assert [run.goes_on for run in trials[1:3]] == [True, True]
    assert [run.order.repeats for run in trials[4:7]] == [None, 1, None]


def test_a_winner_that_falls_is_told_of_while_the_study_runs(tmp_path, capsys):
    def slowness(run, now):
        return 8.0 if run.params and now > 60 else 1.0

    store, loop = profiled_study(tmp_path, STARVED, slowness=slowness)
    verdict = simulated_loop(store, loop._backend.behave, observer=Progress(store))[0].run().verdict
    said = " ".join(capsys.readouterr().err.split())
    fell = [caution.text for caution in verdict.cautions if caution.code == "fell"]
    assert fell and all(said.count(text) == 1 for text in fell)
    assert "at first" in said


def test_knobs_that_the_user_names_start_at_the_answer_too(study):
    verdict, trials = study(replace(STARVED, cores=1), "flag workers=0..8", "env OMP_NUM_THREADS=1..8")
    assert (verdict.params, len(trials)) == ({"workers": 8, "OMP_NUM_THREADS": 1}, 3)


def test_optuna_searches_what_the_profile_cannot_settle_and_holds_the_rest(study):
    _, trials = study(STARVED, "flag workers=0..8", "env X=1..6")
    assert len({trial.params["X"] for trial in searched(trials)}) > 3
    assert {trial.params["workers"] for trial in searched(trials)} == {8}


def test_a_named_knob_gets_one_trial_whatever_the_profile_says(study):
    verdict, trials = study(ProfiledJob(), "flag workers=0..8")
    assert (verdict.name, len(searched(trials))) == ("no-gain", 1)


def test_trials_that_the_user_asks_for_are_run(study):
    assert len(searched(study(SLOW, n_trials=6)[1])) == 6


def test_an_interrupted_long_run_keeps_its_window_and_a_resume_makes_up_for_the_rest(tmp_path):
    class Interrupter(Observer):
        def progress(self, text):
            if "goes on" in text:
                loop.controls.interrupt()

    store, loop = profiled_study(tmp_path, SLOW, observer=Interrupter())
    so_far = loop.run().verdict
    assert (so_far.name, so_far.params) == ("unconfirmed", ALL_FIXES)
    verdict = simulated_loop(store, loop._backend.behave)[0].run().verdict
    assert (verdict.name, len(searched(store.history))) == ("improved", 1)
    assert store.history[2].order.goal.is_long


@pytest.mark.parametrize("model", [SLOW, STARVED, ProfiledJob(per_pass=0.02, batch=2, accum=4)])
def test_the_forecast_after_the_baseline_holds(tmp_path, model):
    store, loop = profiled_study(tmp_path, model)
    loop.run()
    ahead, rest = forecast(Ranking(store.facts.plan, store.history[:1])), store.history[1:]
    assert ahead.runs[0] <= len(rest) <= ahead.runs[1] <= 10
    assert ahead.seconds[0] <= sum(trial.seconds for trial in rest) <= ahead.seconds[1]
    assert "GPU-hours" in ahead.describe(8) and "GPU" not in ahead.describe(0)


@pytest.mark.parametrize("model", [SLOW, replace(SLOW, loading=0.0), replace(STARVED, cores=1)])
def test_a_job_that_comes_back_takes_no_more_runs_than_at_first(tmp_path, model):
    first, loop = profiled_study(tmp_path / "first", model)
    winner = loop.run().verdict.params
    second, loop = profiled_study(tmp_path / "second", model, seed=1)
    second.update(earlier=(replace(lesson_of("first", first.facts, first.history), present=model.own),))
    assert loop.run().verdict.params == winner and len(second.history) <= len(first.history)
    assert "holds" in advise(second.facts, Ranking(second.facts.plan, second.history)).finding
