"""Studies in simulated time, in which some settings change the training."""

from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.events import Inspected, Progress, Reading, Sample
from kubectl_zentune.model.profile import Inspection, Loader, Option
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.results.result import StudyResult
from tests.support.presets import job
from tests.support.simulated import Script, simulated_loop, simulated_store, training

SPLIT = "--batch-size 2 --accum 4"
ALL_SAME = {"samples": True, "gradients": True, "work": True}


@pytest.fixture
def study(tmp_path):
    def run(
        options, shown, *knobs, step=None, total=None, batches=5000, cpu=1, rows=8, seen=None, **settings
    ):
        """`shown` gives the probe's view of a point. Each change of a setting makes a step twice as fast."""
        workload = job(f"python train.py {options}", cpu=cpu, env={"OMP_NUM_THREADS": "1"})
        variables = tuple(parse_knob("flag", knob) for knob in knobs)
        plan = make_plan(workload, Settings(variables=variables, seed=0, **settings), Hooks())
        store = simulated_store(tmp_path / "study", plan, workload.manifest)

        def behave(record):
            present = store.facts.plan.present
            point = {name: value for name, value in record.params.items() if value != present.get(name)}
            seconds = step(point) if step else 0.5 ** len(point.keys() - {"accum"})
            loader = Loader({"num_workers": point.get("workers", 0)}, "/train.py", 1, batches=batches)
            wait = Reading("input_wait", 0.8 * ("--workers" in options or bool(seen)))
            own = {
                name: replace(each, value=point.get(name, each.value)) for name, each in (seen or {}).items()
            }
            events = [
                *shown(point),
                (0.1, Inspected("", "", Inspection("train.py", own, loader=loader, torch="2.13"))),
                (0.1, Sample("", "", 0.1, wait, "probe")),
            ]
            length = total(point) if total else 5000
            for n in range(1, 2001):
                events.append(
                    (n * seconds, Progress("", "", n * seconds, "probe", n, rows and n * rows, length))
                )
            return Script(2001 * seconds, events)

        simulated_loop(store, behave)[0].run()
        return StudyResult.of(store)

    return run


def split_differs(point):
    return training(2.0 if "batch-size" in point else 1.0, workers=point.get("workers", 0))


def faster_split(point):
    return (0.5 if "batch-size" in point else 1.0) * (2 if "workers" in point else 1)


def changed(found):
    return {name for name, value in found.verdict.params.items() if value != found.facts.plan.present[name]}


def said(found):
    return " ".join(each.text for each in found.cautions() if each.code in ("changes-training", "other-work"))


def refused(found):
    return [trial for trial in found.trials if trial.reason == "changes-training"]


def test_a_split_that_trains_the_same_wins(study):
    found = study(SPLIT, lambda _: training())
    assert (found.verdict.name, changed(found), said(found)) == ("improved", {"batch-size", "accum"}, "")
    assert found.document()["same_training"] == ALL_SAME


@pytest.mark.parametrize(
    ("shown", "verdict"), [(lambda _: training(), "improved"), (split_differs, "no-gain")]
)
def test_a_loop_that_shows_no_samples_and_no_length_is_not_run_to_its_end(study, shown, verdict):
    found = study(SPLIT, shown, rows=None, total=lambda _: None)
    assert (found.verdict.name, found.runs.objective.unit) == (verdict, "steps/s")
    assert all(trial.measured.cut_short for trial in found.trials)


def test_a_default_that_the_winner_keeps_is_not_written(study):
    options = {"workers": Option(0, "--workers")}
    found = study(
        SPLIT, lambda point: training(workers=point.get("workers", 0)), seen=options, step=faster_split
    )
    assert found.verdict.params["workers"] == 0
    assert {setting.target for setting in found.settings} == {"batch-size", "accum"}


def test_a_split_with_other_gradients_is_dropped_and_the_rest_goes_on(study):
    found = study(f"{SPLIT} --workers 0 --activation-checkpointing", split_differs)
    assert (found.verdict.name, changed(found)) == ("improved", {"workers", "activation-checkpointing"})
    assert said(found).startswith("batch-size was left as it is.") and "--allow batch" in said(found)
    assert "would have gained" in said(found) and said(found).count("was left") == 1
    assert len(refused(found)) <= 2 and found.document()["same_training"] == ALL_SAME


def test_the_blame_moves_to_the_knob_that_differs_alone(study):
    found = study(
        f"{SPLIT} --activation-checkpointing",
        lambda point: training(1 + ("activation-checkpointing" in point)),
    )
    assert changed(found) == {"batch-size", "accum"} and "--allow precision" in said(found)
    assert said(found).startswith("activation-checkpointing was left") and said(found).count("was left") == 1


@pytest.mark.parametrize(
    ("knobs", "allow"), [((), "batch"), (("batch-size=4",), ())], ids=["allowed", "named"]
)
def test_with_leave_it_wins_and_the_result_says_what_differs(study, knobs, allow):
    found = study(SPLIT, split_differs, *knobs, allow=allow)
    assert found.verdict.name == "improved" and "gradients differ" in said(found)
    assert found.document()["same_training"] == ALL_SAME | {"gradients": False}
    assert "other gradients" in found.key_figures()["Trains"]


def test_leave_for_precision_is_none_for_the_batch(study):
    assert study(SPLIT, split_differs, allow="precision").verdict.name == "no-gain"


def test_workers_that_repeat_the_data_are_dropped_whatever_is_allowed(study):
    def shown(point):
        return training(workers=point.get("workers", 0), repeats="01" if "workers" in point else "0")

    found = study("--workers 0", shown, batches=50, allow=("batch", "precision"))
    assert found.verdict.name == "no-gain" and len(refused(found)) == 1
    assert "repeats within an epoch" in said(found) and "--allow" not in said(found)


@pytest.mark.parametrize(("again", "wins"), [("0", True), ("1", False), ("", False)])
def test_persistent_workers_win_only_if_the_next_epoch_is_as_new(study, again, wins):
    def shown(point):
        stays = "persistent-workers" in point
        seen = {"persistent_workers": stays, "again": 200 * (again if stays else "0")}
        return training(workers=point.get("workers", 0), **seen)

    found = study("--workers 0 --persistent-workers false", shown, batches=50)
    assert changed(found) == ({"workers", "persistent-workers"} if wins else {"workers"})


def test_a_cache_that_keeps_the_augmentation_is_seen(study):
    found = study(
        "--cache 0", lambda point: training(again=200 * "01"["cache" in point]), "cache=1", batches=50
    )
    assert "Each epoch repeats the one before" in said(found)


@pytest.mark.parametrize("is_shared_out", [True, False])
def test_a_stream_in_another_order_needs_only_to_be_shared_out(study, is_shared_out):
    def shown(point):
        workers = point.get("workers", 0)
        return training(1.0 + workers, workers=workers, is_stream=True, is_shared_out=is_shared_out)

    found = study("--workers 0", shown)
    same = ALL_SAME | {"gradients": None}
    assert found.document()["same_training"] == (same if is_shared_out else None)


def test_a_split_that_makes_the_run_longer_does_not_win(study):
    found = study(SPLIT, lambda _: training(), total=lambda point: 2500 * point.get("batch-size", 2))
    assert found.verdict.name == "no-gain" and "times the work" in said(found)


def test_where_the_probe_sees_nothing_only_harmless_knobs_win(study):
    found = study(SPLIT, lambda _: [], cpu=2)
    assert changed(found) == {"OMP_NUM_THREADS"} and "could not see its gradients" in said(found)
    assert found.document()["same_training"] == dict.fromkeys(ALL_SAME)
