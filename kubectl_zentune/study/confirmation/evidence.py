"""What a verdict rests on, and what it did not see."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, geometric_mean

from kubectl_zentune.model.expressions import identifier, metrics_of
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.result import Caution, Coverage, GuardResult, Projection, Quality
from kubectl_zentune.model.training import SameTraining
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import counted, format_duration, format_metric, format_number
from kubectl_zentune.model.work import LINES
from kubectl_zentune.study import sameness
from kubectl_zentune.study.confirmation.comparison import Comparison
from kubectl_zentune.study.guards.checks import SAME_TOTAL, SlowdownGuard, at_same_work, check
from kubectl_zentune.study.guards.rulings import on_winner
from kubectl_zentune.study.guards.wording import at_step
from kubectl_zentune.study.runs import Runs, departure
from kubectl_zentune.study.soundness import seconds_to_limit

NOTABLE = 0.1  # two figures that differ by less are not worth a caution
LATER_START = 2.0  # seconds; start-ups differ by less from run to run


def projection(case: Comparison) -> Projection | None:
    sides = [
        [case.runs.job_seconds(run, case.slowdown(run)) for run in side]
        for side in (case.unchanged_runs, case.tuned_runs or case.unchanged_runs)
    ]
    if not case.runs.is_ratio or not all(side and all(side) for side in sides):
        return None
    baseline, best = (geometric_mean(filter(None, side)) for side in sides)
    return Projection(baseline, best)


def _furthest(case: Comparison) -> TrialRecord:
    return max(case.tuned_runs, key=lambda run: (not run.measured.cut_short, run.measured.seconds))


def coverage(case: Comparison) -> Coverage:
    measured = _furthest(case).measured
    counts = (each for source, each in measured.timings.items() if source != LINES and each.form != "epoch")
    steps, total = next(((round(each.steps), round(each.total_steps or 0)) for each in counts), (0, 0))
    seen = measured.milestones
    return Coverage(steps or None, total or None, "evaluation" in seen, "checkpoint" in seen)


def same_training(case: Comparison) -> SameTraining:
    found = sameness.findings(case.runs, _furthest(case))
    return SameTraining(**{name: each.is_same for name, each in found.items()})


def qualities(case: Comparison) -> list[Quality]:
    """The first training loss and each evaluation metric, read as a guard with no limit would be."""
    if not case.objective.is_speed:
        return []
    names = _furthest(case).measured.curves
    losses = [
        name for name in names if meaning_of(name).role == "loss" and not meaning_of(name).is_evaluation
    ]
    found = []
    for name in sorted(losses, key=len)[:1] + [name for name in names if meaning_of(name).is_evaluation]:
        sides = at_same_work(case.runs, identifier(name), case.tuned_runs)
        if sides.gap is None and sides.value is not None and sides.baseline is not None:
            parts = abs(sides.value - sides.baseline) > NOTABLE * abs(sides.baseline) + 3 * sides.error
            found.append(Quality(name, sides.baseline, sides.value, round(sides.steps) or None, parts))
    held_out = [each for each in found if each.name not in losses and meaning_of(each.name).role == "loss"]
    if held_out and not any(each.parts for each in held_out):
        # A training loss may be one batch's, with a noise that no line shows.
        return [replace(each, parts=False) if each.name in losses else each for each in found]
    return found


def guard_results(case: Comparison) -> list[GuardResult]:
    """Of the user's own guards. The speed-up tells of `--max-slowdown`."""
    return [
        GuardResult(
            each.guard.expression,
            each.guard.metric,
            None if each.sides.gap else each.holds,
            each.sides.baseline,
            each.sides.value,
            round(each.sides.steps) or None,
        )
        for each in case.guard_checks
        if not isinstance(each.guard, SlowdownGuard)
    ]


def on_the_winner(case: Comparison, speedup: float | None, found: Sequence[Quality]) -> Iterator[Caution]:
    guarded = metrics_of(case.plan.guards)
    yield from (_parting(each) for each in found if each.parts and identifier(each.name) not in guarded)
    yield from sameness.on_winner(case.runs, _furthest(case))
    yield from _on_the_guards(case)
    if case.objective.is_steady_speed:
        yield from _on_the_work(case, _furthest(case))
        yield from _on_the_start(case, speedup)
        yield from _on_the_long_run(case, _furthest(case))


def on_the_study(runs: Runs) -> Iterator[Caution]:
    others = list(filter(None, map(runs.other_hardware, runs.trials)))
    if others:
        yield Caution(
            "other-hardware",
            f"{counted(len(others), 'run')} landed on other hardware ({others[0][0]}) than the baseline "
            f"({others[0][1]}), and counted for nothing. Give the job a nodeSelector to prevent that.",
        )
    for guard in runs.guards if runs.unchanged else ():
        own = check(runs, guard, runs.unchanged)
        if own.sides.value is not None and not own.holds:
            value = format_metric(guard.metric, own.sides.value)
            text = f"The unchanged job itself breaks '{guard.expression}': its {guard.metric} is {value}."
            yield Caution("guard-broken", text)


def _parting(quality: Quality) -> Caution:
    is_better = meaning_of(quality.name).role == "loss" and quality.best < quality.baseline
    return Caution(
        "learns-otherwise",
        f"After the same work, {quality.name} is {format_number(quality.best)} with the winner and "
        f"{format_number(quality.baseline)} without it. "
        + ("It may learn something else." if is_better else "Check what it learns before you adopt it."),
    )


def _on_the_guards(case: Comparison) -> Iterator[Caution]:
    base = case.runs.reference and case.runs.reference.measured.timing
    total = base and base.total_steps
    for each in case.guard_checks:
        guard, sides = each.guard, each.sides
        if each.holds and sides.freedom and on_winner(each, is_last_look=False) != "kept":
            error = format_metric(guard.metric, sides.error)
            if isinstance(guard, SlowdownGuard):
                error = f"{sides.error / (sides.baseline or 1):.1%}"
            yield Caution(
                "guard-noisy",
                f"'{guard.expression}' holds on average, but the runs are too noisy to prove it: the "
                f"difference has a standard error of {error}. A higher --confirm narrows that.",
            )
        is_early = 0 < sides.steps < (total or math.inf) / 2
        if is_early and any(run.measured.cut_short for run in case.tuned_runs):
            where = at_step(sides.steps) + (f" of {round(total):,}" if total else "")
            text = f"{guard.metric} was checked{where}, and may differ by the job's end."
            yield Caution("guard-early", text)


def _on_the_work(case: Comparison, run: TrialRecord) -> Iterator[Caution]:
    measured = run.measured
    printed, value = measured.printed, measured.value
    is_overruled = printed and value and abs(math.log(printed / value)) > NOTABLE
    if is_overruled and measured.step_size == 1:
        yield Caution(
            "clock-decided",
            f"The clock does not bear out the printed '{case.objective.name}', so the clock decided. "
            "That takes a step to hold the same work in every trial.",
        )
    own, base = measured.timing, case.runs.reference and case.runs.reference.measured.timing
    if own and base and own.total_steps and base.total_steps and measured.step_size and not measured.updates:
        work = own.total_steps * measured.step_size / base.total_steps
        if max(work, 1 / work) > SAME_TOTAL:
            yield Caution(
                "other-work",
                f"With the winner's steps, a whole run does {format_number(round(work, 2))} times the work. "
                "The times here are for the same work, so change the number of steps to match.",
            )
    if not measured.curves and own and own.form == "bar" and not own.is_training:
        text = "It was timed by a bar with no title and no loss beside it. Check that it is the training's."
        yield Caution("untitled-bar", text)


def _on_the_start(case: Comparison, speedup: float | None) -> Iterator[Caution]:
    if case.runs.training_seconds or not speedup or speedup <= 1:
        return
    before = fmean(map(case.runs.lead_seconds, case.unchanged_runs))
    after = fmean(map(case.runs.lead_seconds, case.tuned_runs))
    when = "as soon, so it is ahead from the first steps"
    if after - before >= LATER_START:
        ahead = before + (after - before) / (1 - 1 / speedup)
        when = f"{format_duration(after - before)} later, and gets ahead after {format_duration(ahead)}"
    text = (
        f"The job's length is not known, so the speed-up leaves its start-up out. The winner starts {when}."
    )
    yield Caution("length-unknown", text)


def _on_the_long_run(case: Comparison, run: TrialRecord) -> Iterator[Caution]:
    measured = run.measured
    if case.plan.baseline and case.has_unchecked_end:
        text = "The winner ran to its end, but the unchanged job did not. Check that both do the same work."
        yield Caution("end-unchecked", text)
    if not measured.cut_short:
        return
    kinds = {"evaluation": "evaluate", "checkpoint": "save a checkpoint", "epoch": "end an epoch"}
    unseen = [words for kind, words in kinds.items() if kind not in measured.milestones]
    if unseen:
        listed = " or ".join(filter(None, [", ".join(unseen[:-1]), unseen[-1]]))
        text = f"The winner ran for {format_duration(measured.seconds)}, and was not seen to {listed}."
        yield Caution("not-seen", text)
    if measured.lasting and not measured.lasting.is_settled:
        text = "The winner's pace was still changing, or had stalled only once, when its long run ended."
        yield Caution("pace-unsettled", text)
    if departure(run) and not (case.long_baseline and case.long_baseline.measured.has_lasted):
        text = "The unchanged job was not run as far as the winner, so the gain may be larger than shown."
        yield Caution("baseline-shorter", text)
    seconds = case.runs.reference and seconds_to_limit(run, case.runs.reference)
    if seconds:
        text = (
            f"Its memory grew slowly, and at that rate would reach its limit in {format_duration(seconds)}."
        )
        yield Caution("memory-grows", text)
