"""A run that is fast for the wrong reason."""

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from tests.support.simulated import Script, simulated_loop, simulated_store


def steps(count, loss=0.5):
    return "".join(f"step {step} loss={loss} loss_scale=1\n" for step in range(1, count + 1))


def study(folder, baseline_log, trial_log, knob="X", **fields):
    plan = Plan(
        (parse_knob("env", f"{knob}=2"),), Objective("duration", "minimize", kind="run-time"), **fields
    )
    store = simulated_store(folder / "study", plan)
    simulated_loop(store, lambda r: Script(10, log=trial_log) if r.params else Script(80, log=baseline_log))[
        0
    ].run()
    return StudyResult.of(store)


@pytest.mark.parametrize(
    ("baseline_log", "trial_log", "knob", "reason"),
    [
        (steps(8), steps(8), "X", None),
        (steps(8), steps(1), "X", "less-work"),
        (steps(8), "", "X", "less-work"),
        (steps(8), steps(2), "BATCH_SIZE", None),
        ("", "", "X", None),
        (steps(8), steps(8, "nan"), "X", "not-finite"),
        (steps(8), steps(3, "inf") + steps(8), "X", None),
        (steps(8), steps(8) + "val_loss=nan\n", "X", None),
        (steps(8, "nan"), steps(8, "nan"), "X", None),
    ],
)
def test_a_run_that_diverged_or_quit_early_does_not_win(tmp_path, baseline_log, trial_log, knob, reason):
    found = study(tmp_path, baseline_log, trial_log, knob, step_work_varies=knob == "BATCH_SIZE")
    assert (found.trials[1].reason, found.verdict.name) == (reason, "no-gain" if reason else "improved")


@pytest.mark.parametrize(("count", "warns"), [(8, True), (32, False)])
def test_a_smaller_batch_in_as_many_steps_is_called_less_work(tmp_path, count, warns):
    found = study(tmp_path, steps(8), steps(count), "BATCH_SIZE", step_work_varies=True)
    assert any(caution.code == "same-steps" for caution in found.cautions()) is warns
    assert found.verdict.name == ("unconfirmed" if warns else "improved")


def test_an_unfinished_study_does_not_say_that_there_is_no_gain(tmp_path, plugin):
    plan = Plan((parse_knob("env", "X=1,2"),), Objective("duration", "minimize", kind="run-time"))
    loop, backend = simulated_loop(
        simulated_store(plugin.home / "study", plan, on_disk=True), lambda _: Script(10)
    )
    backend.clock.at(15, loop.controls.interrupt)
    assert loop.run().verdict.name == "unconfirmed"
    assert "No result yet" in plugin.run("show").stdout
    assert "--resume study" in plugin.run("export", "--force", code=2).stderr
