"""The loop against a scripted backend, in simulated time."""

import math
from collections import Counter

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.events import Failure, Reading, Resumed, Waiting
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage.store import StudyStore
from tests.support.simulated import Script, simulated_loop, simulated_store

DURATION = Objective("duration", "minimize", kind="run-time")
LOSS = Objective("loss", "minimize")


def plan(space="1..4", **fields):
    return Plan(knobs=(parse_knob("env", f"X={space}"),), **{"objective": DURATION} | fields)


def faster_with_less(record):
    return Script(10.0 * record.params.get("X", 5) + 0.01 * record.number)


@pytest.fixture
def study(tmp_path):
    def run(plan, behave=faster_with_less):
        store = simulated_store(tmp_path / "study", plan)
        loop, backend = simulated_loop(store, behave)
        outcome = loop.run()
        assert backend.jobs == {}, "a trial job was left"
        return store, outcome, backend

    return run


def searched(store):
    return [trial for trial in store.history if trial.role == "search"]


def test_a_study_runs_the_baseline_then_the_search_then_fresh_confirmations(study):
    store, outcome, _ = study(plan(n_trials=10))
    roles = [trial.role for trial in store.history]
    assert roles[:5] == ["baseline"] + ["search"] * 4 and set(roles[5:]) == {"confirm"}
    assert (outcome.verdict.name, outcome.verdict.params) == ("improved", {"X": 1})
    assert outcome.verdict.speedup == pytest.approx(5, rel=0.02)


def test_optunas_best_trial_is_never_a_baseline_or_a_confirmation(study):
    store, outcome, _ = study(plan(early_stop=False), lambda record: Script(10 + record.params.get("X", -5)))
    assert store.study.best_value == 11
    assert (outcome.verdict.name, outcome.verdict.params) == ("no-gain", {})


def test_only_search_trials_run_side_by_side(study):
    store, _, backend = study(plan("1..9", parallel=3, n_trials=9, early_stop=False))
    assert backend.most_at_once == 3
    assert sorted(trial.params["X"] for trial in searched(store)) == list(range(1, 10))
    for trial in (trial for trial in store.history if trial.role != "search"):
        start, end = trial.started_at, trial.started_at + trial.seconds
        assert all(
            o is trial or o.started_at >= end or o.started_at + o.seconds <= start for o in store.history
        )


def test_a_slow_trial_is_stopped_unless_the_objective_is_a_loss(study):
    def behave(record):
        seconds = 1000 if record.params.get("X", 1) > 1 else 10
        return Script(seconds, [(seconds, 1.0)])

    assert Counter(t.reason for t in searched(study(plan(n_trials=4), behave)[0]))["slower"] == 3
    assert {t.state for t in study(plan(n_trials=4, objective=LOSS), behave)[0].history} == {"complete"}


def test_the_budget_holds_and_leaves_room_to_confirm(study):
    store, outcome, _ = study(plan("1..40", budget=400, n_trials=40, default_params={"X": 2}))
    assert sum(trial.seconds for trial in store.history) <= 400.001
    assert outcome.verdict.name == "improved"


def test_an_evicted_trial_is_run_again_under_another_name_and_not_blamed(study):
    def behave(record):
        evicted = record.number == 1 and record.attempt < 2
        return Script(3, failure=Failure("evicted", "drained")) if evicted else faster_with_less(record)

    store, _, backend = study(plan(n_trials=1, confirm=0), behave)
    (trial,) = searched(store)
    assert (trial.state, trial.lost_seconds) == ("complete", 6)
    assert trial.value == pytest.approx(10 * trial.params["X"], abs=0.1)
    assert len({run.job for run in backend.runs}) == 4


@pytest.mark.parametrize(("reason", "cure"), [("image", "imagePullSecrets"), ("read-only", "--scratch")])
def test_a_baseline_that_fails_ends_the_study_with_the_cure(study, reason, cure):
    store, outcome, _ = study(plan(), lambda record: Script(1, failure=Failure(reason, "its own words")))
    assert (len(store.history), outcome.verdict.name) == (1, "failed")
    assert "its own words" in str(outcome.fault) and cure in str(outcome.fault)


def test_a_flag_that_three_trials_refuse_ends_the_study(study):
    refusal = Script(1, failure=Failure("bad-flag", "unrecognized arguments"))
    store, outcome, _ = study(plan("1..20"), lambda record: refusal if record.params else Script(5))
    assert len(searched(store)) == 3 and "does not know this option" in str(outcome.fault)


def test_a_baseline_that_runs_out_of_memory_leaves_the_search_to_find_what_fits(study):
    def behave(record):
        return faster_with_less(record) if record.params else Script(1, failure=Failure("oom-gpu", "CUDA"))

    _, outcome, _ = study(plan(n_trials=4), behave)
    assert (outcome.verdict.name, outcome.verdict.params) == ("unconfirmed", {"X": 1})


def test_a_value_that_is_not_finite_never_wins(study):
    def behave(record):
        x = record.params.get("X", 9)
        return Script(5, [(1, 0.0), (2, {1: math.nan, 2: -math.inf}.get(x, x))])

    store, outcome, _ = study(plan(objective=LOSS, n_trials=4), behave)
    assert outcome.verdict.params == {"X": 3} and outcome.verdict.speedup is None
    assert sorted(trial.params["X"] for trial in store.history if trial.reason == "not-finite") == [1, 2]


@pytest.mark.parametrize(("held", "state"), [(True, "complete"), (False, "failed")])
def test_the_start_timeout_pauses_while_a_queue_holds_the_trial(study, held, state):
    waiting = [(1, lambda job: Waiting(job, "0/1 nodes", "unschedulable", held))]
    store, _, _ = study(
        plan(n_trials=1, confirm=0, start_timeout=60), lambda _: Script(5, wait=900, before=waiting)
    )
    assert store.history[0].state == state
    assert store.history[0].seconds == (5 if held else 0)


def test_a_trial_that_hangs_times_out(study):
    store, _, _ = study(plan(timeout_per_trial=60), lambda _: Script(1e6))
    assert (store.history[0].reason, store.history[0].seconds) == ("timeout", 60)


@pytest.mark.parametrize(("slow", "fast", "improved"), [(0.31, 0.04, False), (0.5, 0, False), (3, 1, True)])
def test_a_duration_shows_no_gain_that_is_within_the_clocks_blur(study, slow, fast, improved):
    _, outcome, _ = study(plan("1"), lambda record: Script(fast if record.params else slow, clock_error=0.3))
    assert (outcome.verdict.name == "improved") is improved


def test_a_resume_from_a_checkpoint_bars_improved(study):
    def behave(record):
        resumed = [(0, lambda job: Resumed(job, "Resuming from step 900"))]
        return Script(1, before=resumed) if record.params else Script(50)

    assert study(plan(), behave)[1].verdict.name == "unconfirmed"


@pytest.mark.parametrize(
    ("printed", "log", "varies", "chosen"),
    [
        (["it/s", "samples_per_second"], "", False, ("samples_per_second", "maximize", "steady")),
        (["step_time"], "Elapsed time: 9 s\n", False, ("step_time", "minimize", "steady")),
        (["step_time"], "Elapsed time: 9 s\n", True, ("Elapsed time", "minimize", "last")),
        ([], "loss=1\n", False, ("duration", "minimize", "last")),
    ],
)
def test_with_no_objective_the_baselines_log_decides(study, printed, log, varies, chosen):
    def behave(record):
        names = printed if record.role == "baseline" else [name for name in printed if name == chosen[0]]
        return Script(100, [(at, Reading(name, 1.0, at)) for at in range(1, 99) for name in names], log=log)

    store, _, _ = study(plan(objective=None, step_work_varies=varies, n_trials=1), behave)
    objective = store.facts.plan.objective
    assert (objective.name, objective.direction, objective.reduce) == chosen
    assert store.direction == objective.direction


def test_an_interrupted_study_goes_on_without_running_a_finished_point_again(tmp_path):
    store = simulated_store(tmp_path / "study", plan(n_trials=4, early_stop=False), on_disk=True)
    loop, backend = simulated_loop(store, faster_with_less)
    backend.clock.at(105, loop.controls.interrupt)
    assert not loop.run().done and backend.jobs == {}
    assert store.history[-1].reason == "interrupted"

    store = StudyStore.open(tmp_path / "study/study.db")
    assert simulated_loop(store, faster_with_less)[0].run().verdict.name == "improved"
    assert sorted(trial.params["X"] for trial in searched(store) if trial.state == "complete") == [1, 2, 3, 4]
    assert [trial.role for trial in store.history].count("baseline") == 1


def crashing(times, message="Segmentation fault"):
    def behave(record):
        has_crash = record.role == "baseline" and record.attempt < times
        return Script(1, failure=Failure("crashed", message)) if has_crash else faster_with_less(record)

    return behave


@pytest.mark.parametrize(("crashes", "probes"), [(1, [True, True, True]), (2, [True, True, False, False])])
def test_the_probe_is_left_out_only_once_the_baseline_has_crashed_twice_with_it(study, crashes, probes):
    store, _, backend = study(plan("1", probe=True, confirm=0), crashing(crashes))
    assert [run.probe.get("meters", True) for run in backend.runs] == probes
    assert all("fence" in run.probe for run in backend.runs)
    assert store.facts.plan.probe is probes[-1]


@pytest.mark.parametrize(
    ("message", "attempts"),
    [
        ("ModuleNotFoundError: No module named 'timm'", 1),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/train.txt'", 1),
        ("bash: line 1: torchrun: command not found", 1),
        ("Segmentation fault", 3),
    ],
)
def test_a_crash_that_is_not_the_probes_leaves_the_probe_on(study, message, attempts):
    store, outcome, backend = study(plan(probe=True), crashing(9, message))
    assert (len(backend.runs), store.facts.plan.probe) == (attempts, True)
    assert message in str(outcome.fault)


def test_a_study_that_is_still_in_its_baseline_has_not_failed(tmp_path):
    loop, backend = simulated_loop(simulated_store(tmp_path / "study", plan()), faster_with_less)
    backend.clock.at(5, loop.controls.interrupt)
    assert loop.run().verdict.name == "unconfirmed"
