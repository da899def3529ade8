"""A winner must keep the guards. Each job is played as its log, in simulated time."""

import random
from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Reading
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Caution
from kubectl_zentune.planning.planner import revise_plan
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.study.guards.rulings import checks_of
from kubectl_zentune.study.trials.observer import Observer
from tests.support.programs import Program, crash_at
from tests.support.simulated import simulated_loop, simulated_store

KEEP_LOSS = "eval_loss <= baseline * 1.01"
HOUR = 32 * 7200  # samples
GIB = 1 << 30


def job(batch, value, *, name="eval_loss", every_samples=1920, every_steps=None, samples=3840, **fields):
    """A minute at a batch of 32, and faster with more. `value` is of the samples seen."""
    period = every_steps or every_samples // batch

    def says(step):
        return f"{name}={value(step * batch):.6f}\n" if step % period == 0 else ""

    return Program(0.4 + batch / 320, samples // batch, batch, says=says, **{"form": "counter"} | fields)


def learning(worse=1.0):
    return lambda samples: worse * 20 / samples**0.3


def worse_from(edge, **how):
    return lambda batch, _: job(batch, learning(1.5 if batch >= edge else 1.0), **how)


class Listener(Observer):
    def __init__(self):
        self.findings = []

    def finding(self, text):
        self.findings.append(text)


class Study:
    def __init__(self, folder, program, *guards, batches="128,256", **fields):
        knobs = (parse_knob("env", f"BATCH_SIZE={batches}"),)
        usual = {"present": {"BATCH_SIZE": 32}, "sampler": "grid", "step_work_varies": True}
        plan = Plan(knobs, guards=guards, **usual | fields)
        self.store, self.program, self.heard = simulated_store(folder, plan), program, Listener()

    def run(self, **options):
        def behave(record):
            return self.program(int(record.params.get("BATCH_SIZE", 32)), record.number).script(record.number)

        self.fault = simulated_loop(self.store, behave, observer=self.heard, **options)[0].run().fault
        self.result = StudyResult.of(self.store)
        self.verdict = self.result.verdict
        self.outcome = (self.verdict.name, self.verdict.params.get("BATCH_SIZE"))
        return self

    def trial(self, batch):
        return next(trial for trial in self.result.trials if trial.params.get("BATCH_SIZE") == batch)

    def has_said(self, words):
        return any(words in text for text in (*self.heard.findings, *self.result.document()["cautions"]))


@pytest.fixture
def study(tmp_path):
    folders = (tmp_path / str(number) for number in range(100))
    return lambda *given, **fields: Study(next(folders), *given, **fields).run()


def test_the_fastest_trial_that_keeps_the_guard_wins(study):
    found = study(worse_from(256, samples=HOUR), KEEP_LOSS)
    assert found.outcome == ("improved", 128)
    assert (found.trial(256).state, found.trial(256).reason) == ("failed", "guard")
    assert f"which breaks '{KEEP_LOSS}'" in found.trial(256).message
    (broken,) = checks_of(found.result.runs, found.trial(256))
    assert broken.excess == pytest.approx(1.5 / 1.01 - 1, rel=0.01)
    (guard,) = found.result.document()["guards"]
    same = pytest.approx(learning()(32 * guard["steps"]), rel=1e-3)
    assert (guard["guard"], guard["holds"], guard["baseline"], guard["best"]) == (KEEP_LOSS, True, same, same)
    assert f"{KEEP_LOSS} holds at step" in found.result.key_figures()["Guards"]
    assert found.has_said("Trials run that far, which takes 3")
    assert found.has_said("may differ by the job's end")


def test_if_every_trial_breaks_it_the_job_stays_as_it_is(study):
    found = study(worse_from(64), KEEP_LOSS, batches="64,128,256,384")
    assert (found.outcome, found.fault) == (("no-gain", None), None)
    assert [trial.reason for trial in found.result.trials] == [None, *["guard"] * 4]
    assert "kept the guards" in found.verdict.note


def test_a_metric_at_the_end_makes_whole_runs_but_a_slower_trial_stops(study):
    found = study(worse_from(256, samples=7680, every_samples=7680), KEEP_LOSS, batches="8,128,256")
    assert found.outcome == ("improved", 128)
    assert [found.trial(batch).measured.cut_short for batch in (8, 128, 256)] == [True, False, False]
    assert found.trial(8).reason == "slower"
    assert found.has_said("Trials run to the job's end, which takes 2m")


def test_a_trial_that_evaluates_after_more_samples_is_not_flattered(study):
    # At its first evaluation, each larger batch has a lower loss than the baseline at its own.
    found = study(
        lambda b, _: job(b, learning(1.2 if b == 256 else 1), every_steps=40, samples=15360), KEEP_LOSS
    )
    assert found.outcome == ("improved", 128)
    assert found.trial(256).reason == "guard"
    assert found.has_said("The unchanged job runs again, as far as that")


def test_a_batch_that_does_not_divide_is_read_between_two_evaluations(study):
    for worse, outcome in ((1.0, ("improved", 48)), (1.05, ("no-gain", None))):
        program = lambda b, _: job(b, learning(worse if b > 32 else 1), every_steps=40, samples=4800)  # noqa: B023, E731
        assert study(program, KEEP_LOSS, batches="48").outcome == outcome


def test_more_samples_in_a_fixed_number_of_steps_do_not_compare(study):
    found = study(
        lambda b, _: job(b, learning(), samples=80 * b, every_steps=80, form="rate"), KEEP_LOSS, batches="128"
    )
    assert found.outcome == ("no-gain", None)
    assert "only after the work of 320 unchanged steps" in found.trial(128).message


def test_a_loss_that_parts_only_in_the_long_run_fells_the_winner(study):
    def program(batch, _):
        return job(
            batch, lambda seen: learning(1.3 if batch == 256 and seen > 9000 else 1)(seen), samples=HOUR
        )

    found = study(program, KEEP_LOSS)
    assert found.outcome == ("improved", 128)
    assert found.has_said("BATCH_SIZE=256 looked faster, but failed (guard) in fresh runs")


def noisy(worse, seed):
    def program(batch, number):
        luck = random.Random(f"{seed} {number}").gauss(1, 0.03)
        short = {"samples": 512, "every_samples": 512, "start_up": 0.2}
        return job(batch, learning(luck * (worse if batch > 32 else 1)), **short)

    return program


def test_noise_neither_lets_a_real_loss_through_nor_rejects_every_equal_trial(study):
    equal, worse = (
        [study(noisy(factor, seed), KEEP_LOSS, batches="64,128").verdict.name for seed in range(4)]
        for factor in (1.0, 1.12)
    )
    assert equal.count("improved") >= 3
    assert worse == ["no-gain"] * 4


def test_a_small_loss_of_a_job_with_no_noise_is_found_by_one_more_baseline(study):
    found = study(lambda b, _: job(b, learning(1.03 if b > 64 else 1)), KEEP_LOSS, batches="64,128,256")
    assert found.outcome == ("improved", 64)
    assert [found.trial(batch).reason for batch in (128, 256)] == ["guard", "guard"]
    assert found.has_said("to tell whether that is noise")
    assert found.has_said("does not count. eval_loss is")
    assert {trial.order.repeats for trial in found.result.trials} == {None, found.trial(64).number}


@pytest.mark.parametrize("name", ["eval/accuracy", "reward"])
def test_a_metric_may_be_better_when_higher_and_have_any_name(study, name):
    def program(batch, _):
        return job(batch, lambda _: 0.8 if batch == 256 else 0.9, name=name)

    assert study(program, f"{name.replace('/', '_')} >= baseline - 0.01").outcome == ("improved", 128)


def test_a_training_loss_is_read_through_the_noise_of_its_batches(study):
    def program(batch, number):
        rng, worse = random.Random(number), 1.3 if batch == 256 else 1
        return job(
            batch,
            learning(),
            loss=lambda step: round(worse * (1 + 20 / (step * batch)) * rng.gauss(1, 0.05), 4),
        )

    assert study(program, "loss <= baseline * 1.05").outcome == ("improved", 128)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (job(256, lambda _: float("nan"), samples=HOUR), "eval_loss became NaN"),
        (job(256, learning(), name="other", samples=HOUR), "did not give eval_loss"),
    ],
)
def test_a_trial_with_no_number_for_it_cannot_win_or_run_for_long(study, bad, words):
    found = study(
        lambda batch, _: bad if batch == 256 else job(32, learning(), samples=HOUR), KEEP_LOSS, batches="256"
    )
    assert found.outcome == ("no-gain", None)
    assert (found.trial(256).reason, words in found.trial(256).message) == ("guard", True)
    assert found.trial(256).seconds < 200


@pytest.mark.parametrize("samples", [1920, HOUR])
def test_a_metric_that_the_baseline_never_gives_ends_the_study_with_the_names_found(study, samples):
    found = study(worse_from(256, samples=samples, name="val_loss"), KEEP_LOSS, timeout_per_trial=1000)
    assert (found.verdict.name, len(found.result.trials)) == ("failed", 1)
    assert found.result.trial_seconds < 70
    assert "It gave: loss, val_loss" in found.fault.message
    assert "Did you mean 'val_loss'?" in found.fault.hint


def test_a_misspelt_metric_is_not_waited_for_unless_the_user_insists(study):
    found = study(worse_from(256, samples=19200), "eval_los <= baseline")
    assert (found.verdict.name, found.result.trial_seconds < 70) == ("failed", True)
    assert "Did you mean 'eval_loss'?" in found.fault.hint and "the same guard" in found.fault.hint
    again = found.run().result.trials[1]
    assert (again.reason, again.measured.cut_short, "in a whole run" in again.message) == (
        "no-metric",
        False,
        True,
    )


def test_a_metric_that_comes_at_the_end_is_waited_for_beside_one_of_a_like_name(study):
    def program(batch, _):
        def says(step):
            return "test_acc=0.9\n" if step == 3840 // batch else f"best_acc={step / 1000}\n"

        return replace(job(batch, learning()), says=says)

    assert study(program, "test_acc >= baseline").outcome == ("improved", 256)


def test_a_metric_under_an_evaluations_heading_is_read_as_it_comes(study):
    def program(batch, _):
        def says(step):
            accuracy = step * batch / (1e5 if batch < 256 else 2e5)
            return f"Test set: Average loss: 0.4, Accuracy: {accuracy}\n" * (step * batch % 3840 == 0)

        return replace(job(batch, learning(), samples=HOUR), says=says)

    found = study(program, "Accuracy >= baseline * 0.99")
    assert found.outcome == ("improved", 128) and found.result.trials[0].seconds < 70


def test_a_baseline_that_runs_out_of_memory_leaves_nothing_to_guard_against(study):
    duration = named_objective("duration", "minimize", None, None)
    found = study(lambda batch, _: Program(says=crash_at(3)), KEEP_LOSS, objective=duration)
    assert (len(found.result.trials), "oom-gpu" in found.fault.message) == (1, True)


def with_memory(batch, number):
    program = worse_from(128)(batch, number)
    return replace(program, says=lambda step: program.says(step) or Reading("peak_memory", batch * GIB / 8))


def test_a_limit_on_memory_needs_no_longer_trials(study):
    found = study(with_memory, "peak_memory < '30Gi'")
    assert found.outcome == ("improved", 128)
    assert "peak_memory is 32Gi" in found.trial(256).message
    assert found.result.trials[0].seconds < 25


def test_every_guard_must_hold(study):
    found = study(with_memory, KEEP_LOSS, "peak_memory < 30Gi", batches="64,128,256")
    assert found.outcome == ("improved", 64)
    assert "peak_memory" in found.trial(256).message
    assert "eval_loss" in found.trial(128).message
    assert [guard.holds for guard in found.verdict.guards] == [True, True]


def test_the_result_says_when_the_unchanged_job_breaks_a_guard_itself(study):
    found = study(with_memory, "peak_memory < 1Gi")
    assert found.outcome == ("no-gain", None)
    assert (
        Caution(
            "guard-broken", "The unchanged job itself breaks 'peak_memory < 1Gi': its peak_memory is 4Gi."
        )
        in found.verdict.cautions
    )


def test_with_no_baseline_a_trial_runs_until_it_meets_a_fixed_limit(study):
    speed = named_objective("samples_per_second", "maximize", None, None)
    found = study(
        worse_from(256, samples=19200, form="rate"), "eval_loss < 1.2", baseline=False, objective=speed
    )
    assert found.outcome == ("unconfirmed", 128)
    assert (found.trial(256).reason, found.trial(128).measured.cut_short) == ("guard", True)


def test_a_fixed_limit_that_the_baseline_does_not_reach_in_time_ends_the_study(study):
    found = study(worse_from(256, samples=HOUR), "eval_loss < 0.1", timeout_per_trial=70)
    assert (found.verdict.name, len(found.result.trials)) == ("failed", 1)
    assert "does not yet meet 'eval_loss < 0.1'" in found.fault.message


def test_a_peak_that_comes_late_on_both_sides_is_not_held_against_the_winner(study):
    def program(batch, _):
        return replace(
            job(batch, learning(), samples=HOUR),
            says=lambda step: Reading("peak_memory", GIB * (1 + step // 90)),
        )

    assert study(program, "peak_memory <= baseline * 1.1", batches="64").outcome == ("improved", 64)


def test_with_no_count_of_steps_whole_runs_are_compared(study):
    found = study(worse_from(256, samples=7680, form="rate, no counter"), KEEP_LOSS)
    assert found.outcome == ("improved", 128)
    assert not found.trial(128).measured.cut_short


def test_a_guard_holds_a_study_of_whole_runs_too(study):
    duration = named_objective("duration", "minimize", None, None)
    assert study(worse_from(256, samples=3840), KEEP_LOSS, objective=duration).outcome == ("improved", 128)


def test_what_is_printed_only_before_the_first_step_is_not_something_learned(study):
    class Summarised(Program):
        def _lines(self, rng, slowness):
            yield 0.1, "val_modules=0\n"
            yield from super()._lines(rng, slowness)

    found = study(lambda batch, _: Summarised(16 / batch, 20), batches="64")
    assert "val_modules" in found.trial(64).measured.metrics
    assert list(found.trial(64).measured.curves) == ["loss"]


def test_allow_suggests_a_guard_which_a_resume_may_add_before_the_search(tmp_path):
    found = Study(tmp_path, worse_from(256, every_samples=256), allow=("batch",)).run(baseline_only=True)
    assert found.has_said(f"--guard '{KEEP_LOSS}'")
    found.store.update(plan=replace(found.store.facts.plan, guards=(KEEP_LOSS,)))
    assert found.run().outcome == ("improved", 128)
    with pytest.raises(InputError, match="cannot change the guards"):
        revise_plan(found.store.facts.plan, Settings(guards=("eval_loss < 9",)), "study")


@pytest.mark.parametrize("name", ["eval_mean_token_accuracy", "val_loss_epoch", "val/acc_step"])
def test_an_evaluation_is_read_as_it_stands_whatever_else_its_name_holds(study, name):
    def program(batch, _):
        # Fitted as a training loss is, its last value would hardly show.
        return job(
            batch, lambda seen: 2.0 if batch > 32 and seen >= 3584 else 1.0, name=name, every_samples=128
        )

    found = study(program, f"{name.replace('/', '_')} <= baseline * 1.8", batches="64")
    assert (found.outcome, found.has_said(" is 2 at step")) == (("no-gain", None), True)
