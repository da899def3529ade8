"""`improved` must be true of the whole run. Each job is played with the probe and without it."""

import random
from dataclasses import replace

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.events import Placed
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from tests.support.builders import pytorchjob
from tests.support.programs import Program, crash_at, every, memory
from tests.support.simulated import Script, simulated_loop, simulated_store

BASE = Program(step_seconds=0.5, total=7200)  # an hour
FAST = replace(BASE, step_seconds=0.25)
MIB = 1 << 20


@pytest.fixture(params=[False, True], ids=["log", "probe"])
def study(tmp_path, request):
    def run(base, *others, knob="X", values="3,5,7", kind="env", job=None, **fields):
        """The unchanged job, and one program for each of the knob's values."""
        knobs = (parse_knob(kind, f"{knob}={','.join(values.split(',')[: len(others)])}"),)
        programs = dict(zip(values.split(","), others, strict=False))
        plan = Plan(knobs, **{"present": {knob: 11}, "sampler": "grid", "probe": request.param} | fields)

        def behave(record):
            program = programs[str(*record.params.values())] if record.params else base
            return program(record) if callable(program) else program.script(record.number)

        store = simulated_store(tmp_path / "study", plan, job)
        simulated_loop(store, behave)[0].run()
        return StudyResult.of(store)

    return run


def reasons(found):
    return {trial.reason for trial in found.trials} - {None, "slower"}


def said(found, code):
    return " ".join(caution.text for caution in found.cautions() if caution.code == code)


@pytest.mark.parametrize("form", ["rate", "bar", "counter"])
def test_a_true_gain_is_confirmed_for_under_a_tenth_of_one_run(study, form):
    found = study(replace(BASE, form=form), replace(FAST, form=form))
    result = found.document()
    assert (result["verdict"], result["speedup"]) == ("improved", pytest.approx(2, rel=0.03))
    assert result["projected"] == pytest.approx({"baseline_seconds": 3601, "best_seconds": 1801}, rel=0.03)
    steps = pytest.approx(370, abs=40)
    assert result["coverage"] == {
        "steps": steps,
        "total_steps": 7200,
        "evaluation": False,
        "checkpoint": False,
    }
    assert "was not seen to evaluate" in said(found, "not-seen")
    assert result["trial_seconds"] < 200


def test_a_job_that_ends_by_itself_needs_no_long_run(study):
    found = study(replace(BASE, total=12), replace(FAST, total=12, start_up=0.2))
    assert (found.verdict.name, found.verdict.speedup) == ("improved", pytest.approx(7 / 3.2, rel=0.03))
    assert not any(trial.order.goal.is_long for trial in found.trials)


def uneven(period, seconds):
    rng = random.Random(0)
    return lambda step: rng.uniform(0, 0.3) + every(period, seconds)(step)


NO_GAIN = {
    "stall after the window": (replace(BASE, stall=every(120, 4)), replace(FAST, stall=every(120, 40))),
    "uneven stalls": (replace(BASE, stall=uneven(20, 1)), replace(FAST, stall=uneven(20, 9))),
    "unprinted wait": (BASE, replace(FAST, stall=lambda _: 0.3)),
    "queue drains": (BASE, replace(FAST, drag=lambda step: 0.25 * (step > 150))),
    "longer start-up": (replace(BASE, total=80), replace(FAST, total=80, start_up=41)),
    "smaller steps": (replace(BASE, form="bar"), replace(FAST, form="bar", total=4 * 7200)),
    "no counter": (
        replace(BASE, form="rate, no counter"),
        replace(FAST, form="rate, no counter", stall=every(120, 40)),
    ),
    "a stall that is not over, with no counter": (
        replace(BASE, form="rate, no counter"),
        replace(FAST, form="rate, no counter", stall=every(240, 100)),
    ),
}


@pytest.mark.parametrize("name", NO_GAIN)
def test_a_gain_that_a_whole_run_would_not_have_is_no_gain(study, name):
    assert study(*NO_GAIN[name]).verdict.name == "no-gain"


def test_the_result_says_when_start_up_took_the_gain(study):
    assert "start-up" in study(*NO_GAIN["longer start-up"]).verdict.note


GAINS = {
    "both stall": (replace(BASE, stall=every(150, 20)), replace(FAST, stall=every(150, 20))),
    "both slow down": tuple(replace(each, drag=lambda step: 0.2 * (step > 150)) for each in (BASE, FAST)),
    "one late recompile": (BASE, replace(FAST, stall=lambda step: 20.0 * (step == 100))),
    "start-up pays back": (replace(BASE, total=2000), replace(FAST, total=2000, start_up=120)),
    "printed time hides the wait": (
        replace(BASE, form="time", step_seconds=0.1, stall=lambda _: 0.4),
        replace(BASE, form="time", step_seconds=0.12, stall=lambda _: 0.13),
    ),
    "larger steps": (replace(BASE, form="bar"), replace(BASE, form="bar", step_seconds=1, total=1800)),
}


@pytest.mark.parametrize("name", GAINS)
def test_the_speedup_is_that_of_whole_runs(study, name):
    base, tuned = GAINS[name]
    verdict = study(base, tuned).verdict
    assert verdict.name == "improved"
    assert verdict.speedup == pytest.approx(base.whole_seconds() / tuned.whole_seconds(), rel=0.05)


def test_a_slowdown_that_the_unchanged_job_had_no_time_to_show_is_unconfirmed(study):
    def busy_node(program):
        slowing = replace(program, drag=lambda step: 1.0 * (step > 100))
        return lambda record: (slowing if record.role == "confirm" else program).script(record.number)

    found = study(busy_node(BASE), busy_node(replace(BASE, step_seconds=0.4)), budget=160)
    assert len(found.trials) == 4
    assert (found.verdict.name, found.verdict.lacks) == ("unconfirmed", "budget")


def test_the_curve_of_a_long_run_that_slows_down_keeps_its_scale(study):
    found = study(BASE, replace(FAST, drag=lambda step: 0.2 * (step > 100)))
    long_run = next(trial for trial in found.trials if trial.order.goal.is_long)
    speeds = [speed for _, speed in long_run.measured.curve]
    assert speeds[0] == pytest.approx(long_run.measured.value, rel=0.15) and speeds[-1] < 0.7 * speeds[0]


def saying(text, period=1):
    return lambda step: f"{text}\n" if step % period == 0 else ""


FAULTS = {
    "oom-gpu": replace(FAST, says=saying("WARNING: CUDA out of memory; skipping batch")),
    "not-finite": replace(FAST, says=saying("{'loss': 0.0, 'grad_norm': nan}", 4)),
    "less-work": replace(FAST, ends_at=300),
    "oom-cpu": replace(FAST, says=crash_at(200, "oom-cpu")),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_a_trial_that_does_not_learn_or_last_fails_with_its_reason(study, reason):
    found = study(BASE, FAULTS[reason])
    assert (found.verdict.name, found.verdict.params, reasons(found)) == ("no-gain", {}, {reason})


@pytest.mark.parametrize(("total", "verdict"), [(200, "improved"), (7200, "no-gain")])
def test_a_winner_that_ends_is_held_against_the_unchanged_jobs_own_end(study, total, verdict):
    base = replace(BASE, form="rate, no total", total=total)
    assert study(base, replace(base, step_seconds=0.25, ends_at=200)).verdict.name == verdict


def test_overflow_while_a_loss_scale_settles_is_no_fault(study):
    settling = replace(FAST, says=lambda step: "OVERFLOW! Skipping step.\n" if step < 12 else "")
    assert study(BASE, settling).verdict.name == "improved"


def test_a_printed_run_time_of_fewer_steps_is_less_work(study):
    def program(steps):
        lines = [(step / 20, f"step {step} loss=0.5\n") for step in range(1, steps + 1)]
        return lambda _: Script(0, lines=[*lines, (steps / 20, f"Elapsed time: {steps / 20} seconds\n")])

    objective = named_objective("Elapsed time", "minimize", None, None)
    assert reasons(study(program(80), program(20), objective=objective)) == {"less-work"}


def test_when_the_winner_falls_the_next_best_is_tried_even_if_it_was_stopped(study):
    def batch(size, **fields):
        return replace(BASE, batch=size, step_seconds=0.4 + size / 1000, total=1000, **fields)

    options = {"knob": "BATCH", "values": "64,32", "present": {"BATCH": 16}, "default_params": {"BATCH": 64}}
    options["step_work_varies"] = True
    found = study(batch(16), batch(64, says=crash_at(150)), batch(32), **options)
    assert found.trials[2].reason == "slower"
    assert (found.verdict.name, found.verdict.params) == ("improved", {"BATCH": 32})
    assert found.verdict.speedup == pytest.approx(2 * 0.416 / 0.432, rel=0.03)
    assert "BATCH=64 looked faster" in said(found, "fell") and "2 times the work" in said(found, "other-work")


def test_a_bar_that_only_prepares_the_data_is_waited_out(study):
    def program(preparing, training):
        def lines():
            for count in range(1, 61):
                rate = f"{60 / preparing:.2f}it/s"
                yield (
                    count * preparing / 60,
                    f"\r 5%|#| {count}/60 [00:{count * preparing // 60:02}<00:09, {rate}]",
                )
            yield from replace(training, form="bar", start_up=preparing).script().lines

        return lambda _: Script(0, lines=lines())

    assert study(program(50, FAST), program(25, BASE)).verdict.name == "no-gain"


def test_where_the_length_is_unknown_it_says_when_the_winner_gets_ahead(study):
    found = study(replace(BASE, form="rate, no total"), replace(FAST, form="rate, no total", start_up=61))
    assert (found.verdict.name, found.document()["projected"]) == ("improved", None)
    assert "gets ahead after 2m0" in said(found, "length-unknown")


def test_quality_is_shown_at_the_same_work_with_a_caution_if_it_parts(study):
    def program(batch, final):
        total = 640 // batch
        says = saying(f"eval_loss={final}", total)
        return replace(BASE, batch=batch, total=total, start_up=0.1, loss=lambda step: 1 / step, says=says)

    found = study(program(32, 0.095), program(128, 8.86), values="128", present={"X": 32})
    quality = {each["name"]: (each["baseline"], each["best"]) for each in found.document()["quality"]}
    assert quality["eval_loss"] == (0.095, 8.86) and quality["loss"][0] < 0.06 < 0.2 <= quality["loss"][1]
    assert (
        "eval_loss is 8.86" in said(found, "learns-otherwise")
        and "0.095 as it is" in found.key_figures()["Learns"]
    )


def test_what_a_bar_prints_before_training_is_not_taken_for_what_was_learned(study):
    def program(base):
        first = (0.5, "Generating test split: 200 examples [00:00, 525.75 examples/s]\n")
        return lambda _: Script(0, lines=[first, *replace(base, total=20).script().lines])

    assert [each["name"] for each in study(program(BASE), program(FAST)).document()["quality"]] == ["loss"]


def test_a_training_loss_draws_no_caution_while_the_evaluation_loss_agrees(study):
    def program(base, loss):
        return replace(
            base, loss=lambda _: loss, says=lambda step: f"eval_loss={1 / step}\n" * (step % 10 == 0)
        )

    found = study(program(BASE, 0.5), program(FAST, 0.3))
    assert [each["name"] for each in found.document()["quality"]] == ["loss", "eval_loss"]
    assert not said(found, "learns-otherwise")


def limited(limit="1000Mi"):
    return pytorchjob("python train.py", resources={"limits": {"memory": limit}})


@pytest.mark.parametrize(
    ("used", "reason"),
    [
        (lambda step: 950 * MIB, "memory-margin"),
        (lambda step: (500 + step / 4) * MIB, "memory-margin"),
        (lambda step: (500 + 300 * (step > 250)) * MIB, None),
    ],
)
def test_a_winner_that_spends_more_memory_keeps_a_tenth_spare_and_does_not_grow(study, used, reason):
    base = replace(BASE, says=memory(lambda _: 500 * MIB))
    found = study(base, replace(FAST, says=memory(used)), job=limited())
    assert (reasons(found), found.verdict.name) == (({reason}, "no-gain") if reason else (set(), "improved"))


@pytest.mark.parametrize(("period", "verdict"), [(500, "improved"), (5000, "no-gain")])
def test_a_lower_memory_limit_needs_a_checkpoint_to_have_been_seen(study, period, verdict):
    tuned = replace(FAST, says=saying("saved checkpoint", period))
    found = study(BASE, tuned, kind="field", knob="memory", values="500Mi", job=limited(), present={})
    assert found.verdict.name == verdict


def test_without_the_budget_for_a_long_run_a_gain_is_unconfirmed(study):
    found = study(BASE, FAST, budget=80)
    assert found.verdict.name == "unconfirmed" and "--budget" in found.verdict.note
    assert found.trial_seconds <= 80


def test_the_search_leaves_the_budget_for_a_long_run(study):
    found = study(BASE, FAST, FAST, FAST, budget=160)
    assert found.verdict.name == "improved" and found.trial_seconds <= 170


@pytest.mark.parametrize(("budget", "is_short"), [(160, True), (600, False)])
def test_a_search_that_the_budget_cut_short_says_so(study, budget, is_short):
    assert (
        "only 1 search trial" in said(study(BASE, FAST, FAST, FAST, budget=budget), "short-search")
    ) is is_short


def test_a_run_on_other_hardware_is_never_compared(study):
    def on(model, program):
        def script(record):
            played = program.script(record.number)
            played.before = [(0, lambda job: Placed(job, "worker-0", {"nvidia.com/gpu.product": model}))]
            return played

        return script

    found = study(on("A100", BASE), on("H100", FAST))
    assert found.verdict.name == "unconfirmed" and "other hardware (H100)" in said(found, "other-hardware")
    assert len(found.trials) == 4
    assert '"nvidia.com/gpu.product": "A100"' in (found.folder / "trials/1/manifest.json").read_text()


@pytest.mark.parametrize(
    ("step_seconds", "drag", "runs_long"), [(0.15, 0.015, False), (0.15, 0.06, True), (0.38, 0.04, True)]
)
def test_the_slow_job_runs_long_only_for_a_change_of_pace_that_matters(study, step_seconds, drag, runs_long):
    winner = replace(BASE, step_seconds=step_seconds, drag=lambda step: drag * (step > 150))
    found = study(BASE, winner)
    assert any(trial.order.goal.is_long and trial.is_unchanged_job for trial in found.trials) == runs_long
    assert found.verdict.speedup == pytest.approx(BASE.whole_seconds() / winner.whole_seconds(), rel=0.04)


def test_a_printed_metric_with_a_gauges_name_is_not_taken_for_the_gauge(study):
    def printing(program, peak):
        return replace(program, says=saying(f"peak_gpu_memory: {peak} gpu_memory: 42", 5))

    assert study(printing(BASE, 30), printing(FAST, 41)).verdict.name == "improved"
