"""A job that comes back: planned as `tune` plans it, and run in simulated time."""

import shutil
from contextlib import closing
from dataclasses import replace

import pytest
from optuna.storages import InMemoryStorage

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Failure, Inspected, Reading
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.migrations import FACTS_KEY
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.history.guide import advise
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.workloads.kinds import workload_for
from tests.storage.test_store import restore
from tests.study.test_second_stage import by_loader
from tests.support.builders import pytorchjob
from tests.support.simulated import Script, simulated_loop

SPEED = {"name": "speed", "direction": "maximize", "regex": "speed=(.*)", "selector": "last"}
RATE = {"name": "samples/s", "direction": "maximize", "selector": "last"}


def peak_at(best, level=100.0, gpu="A100"):
    """Each step away from `best` costs a fifth of the speed."""

    def behave(record):
        workers = record.params.get("workers", behave.own)
        speed = level * 0.8 ** abs(workers - best)
        return Script(60, [(1, Inspected("", "", Inspection(gpu=gpu))), (60, Reading("samples/s", speed))])

    behave.own = 0
    return behave


def nightly(day=1, workers=0, more=""):
    script = f"python train.py --data /data/2026-12-{day:02} --workers {workers} {more}"
    return pytorchjob(script, f"night-{day}", image=f"example.test/train:{day}")


def prepare(home, job, name, knobs=("flag workers=0..7",), start_from=None, **settings):
    variables = [parse_knob(*knob.split()) for knob in knobs]
    given = {"variables": variables, "objective": RATE if knobs else {}, "output_dir": str(home)}
    request = Request(workload_for(job), Settings.model_validate(given | settings), study=name)
    return lifecycle.prepare(replace(request, start_from=start_from), Inputs())


def tune(home, job, name, behave, *more, baseline_only=False, keep=False, **settings):
    """A study on disk is slow to run, so only one that is to be kept is stored."""
    study = prepare(home, job, name, *more, **settings)
    study.folder.mkdir(parents=True)
    with closing(
        StudyStore.create(study.folder, study.facts, None if keep or baseline_only else InMemoryStorage())
    ) as store:
        simulated_loop(store, behave, baseline_only=baseline_only)[0].run()
        return StudyResult.of(store)


def resume(home, name, behave, start_from=None, **settings):
    with lifecycle.reopen(home / name / "study.db") as store:
        lifecycle.resume(store, Settings(output_dir=str(home), **settings), Inputs(), start_from=start_from)
        simulated_loop(store, behave)[0].run()
        return StudyResult.of(store)


def tried(result):
    return [trial.params["workers"] for trial in result.trials if trial.role == "search"]


def names(study):
    return [each.name for each in study.facts.earlier]


@pytest.fixture(scope="module")
def first_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    result = tune(folder, nightly(), "first", peak_at(5), n_trials=7, sampler="grid", keep=True)
    assert (result.verdict.params, len(tried(result))) == ({"workers": 5}, 7)
    return folder


@pytest.fixture
def home(first_night, tmp_path):
    return shutil.copytree(first_night, tmp_path / "state")


def test_night_after_night_two_trials_find_the_same_winner_and_fresh_runs_judge_it(home):
    for day in range(2, 6):
        result = tune(home, nightly(day), f"day-{day}", peak_at(5, level=100 / day), n_trials=7, keep=day < 5)
        assert (tried(result)[0], len(tried(result)), result.verdict.params) == (5, 2, {"workers": 5})
        assert result.verdict.name == "improved"
        assert result.verdict.best.value == pytest.approx(100 / day)
    assert names(result) == ["day-4", "day-3", "day-2"]


def test_a_misleading_study_is_dropped_after_its_winner_and_the_next_night_follows_the_new_one(home):
    result = tune(home, nightly(2), "second", peak_at(2), n_trials=7, keep=True)
    assert (tried(result)[0], len(tried(result)), result.verdict.params) == (5, 7, {"workers": 2})
    third = tune(home, nightly(3), "third", peak_at(2), n_trials=7)
    assert (tried(third)[0], len(tried(third))) == (2, 2)


def test_a_winner_with_its_old_gain_does_not_hide_a_better_point(home):
    """From 0 to 5 is five steps up, whether the peak is at 5 or at 7."""
    assert tune(home, nightly(2), "second", peak_at(7), n_trials=7).verdict.params == {"workers": 7}


def test_an_old_winner_that_fails_in_its_confirmation_opens_the_search_again(home):
    def behave(record):
        if record.role == "confirm" and record.params == {"workers": 5}:
            return Script(30, failure=Failure("oom-gpu", "CUDA out of memory."))
        return peak_at(5)(record)

    result = tune(home, nightly(2), "second", behave, n_trials=7)
    assert len(tried(result)) == 7
    assert result.verdict.params["workers"] in (4, 6)


def test_a_job_with_the_winner_written_in_is_known_and_left_as_it_is(home):
    behave = peak_at(5)
    behave.own = 5
    result = tune(home, nightly(2, workers=5), "second", behave, n_trials=7)
    assert (names(result), len(tried(result)), result.verdict.name) == (["first"], 2, "no-gain")


@pytest.mark.parametrize(
    ("job", "settings"),
    [
        (nightly(2), {"history": False}),
        (nightly(2), {"seed": 3}),
        (nightly(2), {"objective": {"name": "loss"}}),
        (nightly(2), {"guards": ["loss < 3"]}),
        (nightly(2), {"knobs": ["env OTHER=1,2"]}),
        (nightly(2, more="--layers 48"), {}),
        (nightly(2, workers=64), {}),
    ],
)
def test_another_job_another_question_or_the_users_word_starts_from_nothing(home, job, settings):
    assert names(prepare(home, job, "second", **settings)) == []


def test_a_wider_space_is_searched_on_from_the_old_winner(home):
    result = tune(home, nightly(2), "second", peak_at(9), ["flag workers=0..9"], n_trials=9)
    assert (tried(result)[0], len(tried(result)), result.verdict.params) == (5, 9, {"workers": 9})


def test_a_study_that_format_2_stored_with_old_points_goes_on_from_the_old_winner(home):
    tune(home, nightly(2), "second", peak_at(5), n_trials=7, baseline_only=True)
    with closing(StudyStore.open(home / "second/study.db")) as store:
        facts = store.study.user_attrs[FACTS_KEY]
        (old,) = facts["earlier"]
        del old["rivals"], old["searched"]
        old["points"] = [{"params": {"workers": 5}, "losses": [-4.6], "is_bound": False, "failure": None}]
        store.study.set_user_attr(FACTS_KEY, facts)
    result = resume(home, "second", peak_at(5))
    assert (names(result), tried(result)[0], result.verdict.params) == (["first"], 5, {"workers": 5})


@pytest.mark.parametrize("settings", [{"behave": peak_at(5, gpu="H100")}, {"sampler": "grid"}])
def test_on_other_hardware_or_with_a_named_sampler_only_the_winner_is_taken_over(home, settings):
    result = tune(home, nightly(2), "second", **{"behave": peak_at(5), "n_trials": 7} | settings)
    assert (tried(result)[0], len(tried(result))) == (5, 7)


def test_a_resume_needs_no_earlier_study_on_disk_and_can_drop_it(home):
    tune(home, nightly(2), "second", peak_at(5), n_trials=7, baseline_only=True)
    shutil.rmtree(home / "first")
    assert len(tried(resume(home, "second", peak_at(5), n_trials=7, parallel=3))) == 2
    assert len(tried(resume(home, "second", peak_at(5), confirm=5))) == 2
    assert len(tried(resume(home, "second", peak_at(5), n_trials=5, history=False))) == 5


def test_presets_that_the_baseline_completes_meet_the_old_trials(tmp_path):
    job = pytorchjob("python train.py", env={"OMP_NUM_THREADS": "1"}, resources={"limits": {"cpu": 1}})
    first = tune(tmp_path, job, "first", by_loader, (), confirm=0, keep=True)
    assert prepare(tmp_path, job, "second", ()).facts.plan.knobs != first.facts.plan.knobs
    second = tune(tmp_path, job, "second", by_loader, (), confirm=0)
    assert second.trials[1].params == first.verdict.params == second.verdict.params
    assert advise(second.facts, second.runs).holds.name == "first"


def test_from_takes_a_folder_and_with_one_trial_checks_its_winner_with_its_knobs(home, tmp_path):
    other = nightly(2, more="--layers 48")
    result = tune(tmp_path / "mine", other, "again", peak_at(5), (), str(home / "first"), n_trials=1)
    assert (tried(result), result.verdict.name) == ([5], "improved")
    fell = tune(tmp_path / "mine", other, "fell", peak_at(0), (), str(home / "first"), n_trials=1)
    assert (tried(fell), fell.verdict.name) == ([5], "no-gain")


def test_from_a_study_of_another_objective_tries_its_winner_and_never_stops_for_it(home):
    def behave(record):
        return replace(peak_at(5)(record), samples=[(60, peak_at(5)(record).samples[1][1].value)])

    result = tune(home, nightly(2), "second", behave, start_from="first", objective=SPEED, n_trials=7)
    assert (tried(result)[0], len(tried(result))) == (5, 7)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"start_from": "frist"}, "Did you mean 'first'"),
        ({"start_from": "/no/such"}, "no study at '/no/such'"),
        ({"start_from": "first", "knobs": ["env OTHER=1,2"]}, "none of this study's knobs"),
        ({"start_from": "first", "knobs": ["flag workers=0..3"], "n_trials": 1}, "workers=5, lies outside"),
    ],
)
def test_from_says_why_a_study_is_of_no_use(home, given, message):
    with pytest.raises(InputError, match=message):
        prepare(home, nightly(2), "second", **given)


def test_a_damaged_study_or_one_with_only_a_baseline_is_passed_over(home):
    tune(home, nightly(2), "profiled", peak_at(5), baseline_only=True)
    (home / "broken").mkdir()
    (home / "broken/study.db").write_text("not a database")
    assert names(prepare(home, nightly(3), "third")) == ["first"]
    with pytest.raises(InputError, match="measured no other settings"):
        prepare(home, nightly(3), "third", start_from="profiled")


def test_a_study_of_the_last_release_is_found_and_is_not_changed(tmp_path):
    database = restore(1, tmp_path) / "study.db"
    before = database.read_bytes()
    with closing(StudyStore.open(database)) as store:
        facts = store.facts
    settings = Settings(output_dir=str(tmp_path)).model_copy(update={"variables": facts.plan.knobs})
    (earlier,) = lifecycle.prepare(Request(facts.source.workload(), settings), Inputs()).facts.earlier
    assert (earlier.name, earlier.winner) == ("released", facts.verdict.params)
    assert database.read_bytes() == before


def test_the_plan_names_the_earlier_studies_unless_they_are_turned_off(home, plugin):
    words = ["tune", "-f", plugin.write("job.yaml", nightly(2)), "--flag", "workers=0..7", "--dry-run"]
    assert "History      first, " in plugin.run(*words).stderr
    assert "History" not in plugin.run(*words, "--no-history").stderr
    assert "History" in plugin.run(*words, "--seed", 1, "--from", home / "first").stderr
