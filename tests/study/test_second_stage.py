"""Studies in simulated time, whose trials report what the probe would."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Inspected, Progress, Reading, Sample
from kubectl_zentune.model.profile import Call, Inspection, Loader, Option
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.probe.protocol import digest_of
from kubectl_zentune.results.export import with_winners_code
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.request import Inputs
from tests.support.presets import job
from tests.support.simulated import Script, simulated_loop, simulated_store, training

LOADER = Loader({"num_workers": 0}, "/app/train.py", 41)
WORKERS = {"workers": Option(0, "--workers")}


def run_of(*, workers=0, step_samples=8, wait=0.8, loader=LOADER, **seen):
    """A run that is faster with more workers."""
    loader = loader and replace(loader, arguments={"num_workers": workers})
    inspection = Inspection("train.py", loader=loader, torch="2.13", **seen)
    step = 1 / (1 + workers)
    events = [
        (0.1, Inspected("", "", inspection)),
        (0.1, Sample("", "", 0.1, Reading("input_wait", wait), "probe")),
        *training(workers=workers),
    ]
    for n in range(1, 401):
        events.append((n * step, Progress("", "", n * step, "probe", n, n * step_samples)))
    return Script(400 * step + 1, events)


def study(tmp_path, script, behave, *knobs, baseline_only=False, **settings):
    workload = job(script, cpu=1, env={"OMP_NUM_THREADS": "1"})
    variables = tuple(parse_knob(*knob.split()) for knob in knobs)
    plan = make_plan(workload, Settings(variables=variables, **settings), Hooks())
    store = simulated_store(tmp_path / "study", plan, workload.manifest)
    loop, backend = simulated_loop(store, behave, baseline_only=baseline_only)
    return store, loop.run(), backend


def by_loader(record):
    return run_of(workers=record.params.get("loader.num_workers", 0))


def test_a_job_with_no_knob_in_its_manifest_is_tuned_through_the_probe(tmp_path):
    store, outcome, backend = study(tmp_path, "python train.py", by_loader)
    assert (outcome.verdict.name, outcome.verdict.params) == ("improved", {"loader.num_workers": 8})
    told = [run.probe.get("loader") for run in backend.runs]
    assert (
        told[0] is None
        and {"call": "DataLoader", "file": "/app/train.py", "line": 41, "arguments": {"num_workers": 8}}
        in told
    )
    changes = StudyResult.of(store).document()["best"]["code_changes"]
    assert changes == [{"file": "/app/train.py", "line": 41, "name": "num_workers", "value": 8}]


def test_a_script_that_the_command_writes_is_changed_only_if_it_is_the_one_measured(tmp_path):
    source = "loader = DataLoader(data)  # $HOME"
    call = Call("DataLoader", "/app/train.py", 1, digest=digest_of(source.encode()))

    def behave(record):
        return run_of(workers=record.params.get("loader.num_workers", 0), calls={"0": call})

    def writing(text):
        return job("python /app/train.py", files={call.file: text})

    result = StudyResult.of(study(tmp_path, "python /app/train.py", behave)[0])
    tuned, left = with_winners_code(writing(source), result, None, force=False)
    assert (tuned.manifest, left) == (writing(source.replace("data", "data, num_workers=8")).manifest, [])
    with pytest.raises(InputError, match="not the file that the study measured") as refusal:
        with_winners_code(writing(f"import os\n{source}"), result, None, force=False)
    assert "line 1: pass num_workers=8" in refusal.value.hint


def test_a_trainers_own_loader_is_changed_in_its_arguments(tmp_path):
    def behave(record):
        loader = replace(LOADER, file="/site-packages/transformers/trainer.py", in_library=True)
        workers = record.params.get("loader.num_workers", 0)
        return run_of(workers=workers, loader=loader, framework="transformers", trainer_place=("/t.py", 3))

    store, _, _ = study(tmp_path, "python train.py", behave)
    assert list(map(str, StudyResult.of(store).code_changes)) == [
        "/t.py, line 3: pass dataloader_num_workers=8"
    ]


def test_the_baseline_alone_completes_the_plan_and_a_resume_may_still_change_it(tmp_path):
    store, outcome, _ = study(tmp_path, "python train.py --batch-size 8", by_loader, baseline_only=True)
    assert [knob.name for knob in store.facts.plan.knobs] == ["loader.num_workers"] and not outcome.fault

    def knobs_after(**settings):
        return [
            knob.name for knob in lifecycle.resume(store, Settings(**settings), Inputs(None)).facts.plan.knobs
        ]

    assert knobs_after(allow="batch") == ["batch-size", "loader.num_workers"]
    assert knobs_after(variables=(parse_knob("env", "X=1,2"),)) == ["X"]


def test_once_the_search_has_begun_a_resume_cannot_change_what_is_allowed(tmp_path):
    store, _, _ = study(tmp_path, "python train.py", by_loader)
    with pytest.raises(InputError, match="cannot change the allow"):
        lifecycle.resume(store, Settings(allow="batch"), Inputs(None))


def test_named_knobs_are_left_as_they_are(tmp_path):
    store, _, _ = study(tmp_path, "python train.py", lambda _: run_of(), "env X=1,2")
    assert store.facts.plan.knobs == (parse_knob("env", "X=1,2"),)


def test_with_nothing_to_tune_the_study_ends_after_its_baseline(tmp_path):
    store, outcome, _ = study(tmp_path, "python train.py", lambda _: run_of(wait=0.0))
    assert "anything safe to tune" in outcome.fault.message and len(store.history) == 1


@pytest.mark.parametrize(
    ("knob", "seen", "trials", "cure"),
    [
        ("flag workers=0..8", {"options": WORKERS}, 2, "--loader num_workers"),
        ("flag lr=0.1,0.2", {"options": {"lr": Option(0.1, "--lr")}}, 1, "where the program takes it from"),
        ("env OMP_NUM_THREADS=1,2,4", {"variables": {"OMP_NUM_THREADS": "1"}}, 2, "leave this knob out"),
    ],
)
def test_a_knob_that_does_not_reach_the_program_ends_the_study(tmp_path, knob, seen, trials, cure):
    store, outcome, _ = study(
        tmp_path, "python train.py --workers 0 --lr 0.1", lambda _: run_of(**seen), knob
    )
    assert "did not reach the program" in outcome.fault.message and cure in outcome.fault.hint
    failed = [trial for trial in store.history if trial.reason == "bad-flag"]
    assert len(failed) == trials and all(trial.seconds < 1 for trial in failed)


def test_a_program_may_scale_or_cap_what_it_is_given(tmp_path):
    def behave(record):
        return run_of(workers=min(record.params.get("workers", 0) // 2, 3))

    _, outcome, _ = study(tmp_path, "python train.py --workers 0", behave, "flag workers=0,2,4,8,16")
    assert outcome.fault is None and outcome.verdict.name == "improved"


@pytest.mark.parametrize(
    ("loader", "words"),
    [(replace(LOADER, is_stream=True), "might repeat it"), (None, "no PyTorch DataLoader")],
)
def test_a_loader_knob_that_cannot_work_runs_no_trial(tmp_path, loader, words):
    store, outcome, _ = study(
        tmp_path, "python train.py", lambda _: run_of(loader=loader), "loader num_workers=2,4"
    )
    assert words in outcome.fault.message and len(store.history) == 1


@pytest.mark.parametrize(
    ("knob", "words"), [("AdamW.fused=true", "no call to AdamW"), ("gc_collect=true", "no line")]
)
def test_a_code_knob_with_no_line_in_the_baseline_runs_no_trial(tmp_path, knob, words):
    store, outcome, _ = study(tmp_path, "python train.py", lambda _: run_of(), f"code {knob}")
    assert words in outcome.fault.message and len(store.history) == 1


def test_a_flag_that_makes_a_stream_repeat_itself_cannot_win(tmp_path):
    def behave(record):
        return run_of(workers=record.params.get("workers", 0), loader=replace(LOADER, is_stream=True))

    store, outcome, _ = study(tmp_path, "python train.py --workers 0", behave, "flag workers=2,4")
    assert outcome.verdict.name == "no-gain"
    assert {trial.reason for trial in store.history if trial.role == "search"} == {"less-work"}


@pytest.mark.parametrize(("allow", "fails"), [((), True), (("batch",), False)])
def test_a_preset_trial_with_other_samples_in_an_update_fails(tmp_path, allow, fails):
    def behave(record):
        """This program ignores its accumulation."""
        return run_of(step_samples=record.params.get("batch-size", 2), wait=0.0)

    store, _, _ = study(tmp_path, "python train.py --batch-size 2 --accum 2", behave, allow=allow)
    changed = [trial for trial in store.history if trial.params.get("batch-size") == 4]
    assert changed and all((trial.reason == "changes-training") is fails for trial in changed)


@pytest.mark.parametrize(
    ("knob", "settings", "words"),
    [
        ("num_workers=2", {"probe": False}, "set by the probe"),
        ("workers=2", {}, "num_workers"),
        ("num_workers=-1..2", {}, "whole numbers from 0"),
        ("pin_memory=yes,no", {}, "true,false"),
    ],
)
def test_a_loader_knob_that_makes_no_sense_is_refused(knob, settings, words):
    with pytest.raises(InputError, match=words):
        make_plan(job("python t.py"), Settings(variables=(parse_knob("loader", knob),), **settings), Hooks())
