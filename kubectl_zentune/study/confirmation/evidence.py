"""What a verdict rests on, and what it did not see."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, geometric_mean, stdev

from kubectl_zentune.measurement.memory import seconds_to_limit
from kubectl_zentune.model.constraint import identifier
from kubectl_zentune.model.guard import guard_of, metrics_of
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import CLOCK_SOURCES
from kubectl_zentune.model.result import Coverage, GuardResult, Projection, Quality, TrialRecord
from kubectl_zentune.model.text import counted, format_metric, format_number
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.study.confirmation.comparison import Comparison, departs
from kubectl_zentune.study.guards.checks import Checker, SlowdownGuard
from kubectl_zentune.study.guards.rulings import on_winner
from kubectl_zentune.study.guards.wording import at_step

SAME_QUALITY = 0.1
SAME_WORK = 0.1
SAME_SIZE = 0.1
LATER_START = 2.0  # seconds

Points = list[tuple[float, float]]


def projection(case: Comparison) -> Projection | None:
    sides = [[case.job_seconds(run) for run in runs] for runs in (case.unchanged_runs, case.tuned_runs)]
    if not case.objective.is_speed or not all(side and all(side) for side in sides):
        return None
    baseline, best = (geometric_mean(seconds or 0.0 for seconds in side) for side in sides)
    return Projection(baseline, best)


def coverage(case: Comparison) -> Coverage | None:
    run = _furthest(case.tuned_runs)
    if run is None:
        return None
    timing = next((run.timings[source] for source in CLOCK_SOURCES if source in run.timings), None)
    steps, total = (timing.steps, timing.total_steps) if timing else (run.last_step, None)
    if timing and timing.form == "epoch":
        steps = total = None
    seen = run.milestones
    done, whole = (round(count) if count else None for count in (steps, total))
    return Coverage(done, whole, "evaluation" in seen, "checkpoint" in seen)


def qualities(case: Comparison) -> list[Quality]:
    """The first training loss, and each evaluation metric that both sides printed, at the same work."""
    base, tuned = _furthest([*case.earlier, *case.baselines]), _furthest(case.tuned_runs)
    if base is None or tuned is None or not case.objective.is_speed:
        return []
    shared = [name for name in base.quality if name in tuned.quality]
    losses = [name for name in shared if not meaning_of(name).is_evaluation]
    names = sorted(losses, key=len)[:1] + [name for name in shared if meaning_of(name).is_evaluation]
    found = [each for name in names if (each := quality_at_same_work(name, base, tuned))]
    held_out = [
        each for each in found if meaning_of(each.name).is_evaluation and meaning_of(each.name).role == "loss"
    ]
    if held_out and not any(each.parts for each in held_out):
        # A training loss may be one batch's, with a noise that no line shows.
        return [replace(each, parts=False) if each.name in losses else each for each in found]
    return found


def quality_at_same_work(name: str, base: TrialRecord, other: TrialRecord) -> Quality | None:
    """As far as both runs went. None if no evaluation of one lies near one of the other."""
    before, after = base.quality[name], other.quality[name]
    size = other.step_size or 1.0
    after = [(steps * size, value) for steps, value in after]
    work = min(before[-1][0], after[-1][0])
    if work == 0 and (base.cut_short or other.cut_short):
        return None  # no counter says how far they were
    if meaning_of(name).is_evaluation or work == 0:
        nearest = [
            min(reversed(points), key=lambda point: abs(point[0] - work)) for points in (before, after)
        ]
        if any(abs(steps - work) > SAME_WORK * work for steps, _ in nearest):
            return None
        sides = [[value] for _, value in nearest]
    else:
        sides = [_around(points, work) for points in (before, after)]
    baseline, best = map(fmean, sides)
    noise = math.hypot(*(stdev(side) / math.sqrt(len(side)) for side in sides if len(side) > 1))
    parts = abs(best - baseline) > SAME_QUALITY * abs(baseline) + 3 * noise
    return Quality(name, baseline, best, round(work) or None, parts)


def _around(points: Points, work: float) -> list[float]:
    """A training loss is noisy, so it is averaged over the last fifth of the way."""
    values = [value for steps, value in points if 0.8 * work <= steps <= 1.001 * work]
    return values or [min(points, key=lambda point: abs(point[0] - work))[1]]


def cautions(case: Comparison, speedup: float | None, found: Sequence[Quality]) -> list[str]:
    guarded = metrics_of(case.plan.guards)
    said = [_parting(each) for each in found if each.parts and identifier(each.name) not in guarded]
    said += _on_the_guards(case)
    run = _furthest(case.tuned_runs)
    if run and case.objective.is_steady_speed:
        said += _on_the_work(case, run)
        said += _on_the_start(case, speedup)
        said += _on_the_long_run(case, run)
    return said


def guard_results(case: Comparison) -> list[GuardResult]:
    """Of the user's own guards. The speed-up tells of `--max-slowdown`."""
    return [
        GuardResult(
            check.guard.expression,
            check.guard.metric,
            None if check.gap else check.holds,
            check.baseline,
            check.value,
            round(check.steps) or None,
        )
        for check in case.guard_checks
        if not isinstance(check.guard, SlowdownGuard)
    ]


def _on_the_guards(case: Comparison) -> Iterator[str]:
    base = case.whole.reference and case.whole.reference.timing
    total = base and base.total_steps
    for check in case.guard_checks:
        guard = check.guard
        if check.holds and check.freedom and on_winner(check, is_last_look=False) != "kept":
            error = format_metric(guard.metric, check.error)
            if isinstance(guard, SlowdownGuard):
                error = f"{check.error / (check.baseline or 1):.1%}"
            yield (
                f"'{guard.expression}' holds on average, but the runs are too noisy to prove it: the "
                f"difference has a standard error of {error}. A higher --confirm narrows that."
            )
        if (
            check.steps
            and any(run.cut_short for run in case.tuned_runs)
            and check.steps < (total or math.inf) / 2
        ):
            whole = f" of {round(total):,}" if total else ""
            yield f"{guard.metric} was checked{at_step(check.steps)}{whole}, and may differ by the job's end."


def on_unchanged_job(case: Comparison) -> list[str]:
    checker = Checker(case.plan, case.history)
    guards = map(guard_of, case.plan.guards) if checker.unchanged else ()
    checks = (checker.check(guard, checker.unchanged) for guard in guards)
    return [
        f"The unchanged job itself breaks '{check.guard.expression}': its {check.guard.metric} is "
        f"{format_metric(check.guard.metric, check.value)}."
        for check in checks
        if check.value is not None and not check.holds
    ]


def on_hardware(history: Sequence[TrialRecord], reference: TrialRecord | None) -> list[str]:
    others = [record for record in history if not record.ran_like(reference)]
    if reference is None or not others:
        return []
    own = others[0].machine
    key = next(key for key in own if own[key] != reference.machine.get(key, own[key]))
    return [
        f"{counted(len(others), 'run')} landed on other hardware ({own[key]}) than the baseline "
        f"({reference.machine[key]}), and counted for nothing. Give the job a nodeSelector to prevent that."
    ]


def _parting(quality: Quality) -> str:
    is_better = meaning_of(quality.name).role == "loss" and quality.best < quality.baseline
    return (
        f"After the same work, {quality.name} is {format_number(quality.best)} with the winner and "
        f"{format_number(quality.baseline)} without it. "
        + ("It may learn something else." if is_better else "Check what it learns before you adopt it.")
    )


def _on_the_work(case: Comparison, run: TrialRecord) -> Iterator[str]:
    if (
        run.printed
        and run.value
        and abs(math.log(run.printed / run.value)) > SAME_SIZE
        and run.step_size == 1
    ):
        yield (
            f"The clock does not bear out the printed '{case.objective.name}', so the clock decided. "
            "That takes a step to hold the same work in every trial."
        )
    own, base = run.timing, case.whole.reference and case.whole.reference.timing
    if own and base and own.total_steps and base.total_steps and run.step_size:
        work = own.total_steps * run.step_size / base.total_steps
        if abs(math.log(work)) > 2 * SAME_SIZE:
            yield (
                f"With the winner's steps, a whole run does {format_number(round(work, 2))} times the work. "
                "The times here are for the same work, so change the number of steps to match."
            )
    if not run.quality and own and own.form == "bar" and not own.is_training:
        yield "It was timed by a bar with no title and no loss beside it. Check that it is the training's."


def _on_the_start(case: Comparison, speedup: float | None) -> Iterator[str]:
    if case.whole.training_seconds or not speedup or speedup <= 1:
        return
    before, after = (fmean(map(_lead, runs)) for runs in (case.unchanged_runs, case.tuned_runs))
    unknown = "The job's length is not known, so the speed-up leaves its start-up out."
    if after - before < LATER_START:
        yield f"{unknown} The winner starts as soon, so it is ahead from the first steps."
        return
    ahead = before + (after - before) / (1 - 1 / speedup)
    yield (
        f"{unknown} The winner starts {format_duration(after - before)} later, and gets ahead after "
        f"{format_duration(ahead)}."
    )


def _lead(run: TrialRecord) -> float:
    return run.timing.lead_seconds if run.timing else (run.curve[0][0] if run.curve else 0.0)


def _on_the_long_run(case: Comparison, run: TrialRecord) -> Iterator[str]:
    if case.plan.baseline and case.has_unchecked_end:
        yield "The winner ran to its end, but the unchanged job did not. Check that both do the same work."
    if not run.cut_short:
        return
    kinds = {"evaluation": "evaluate", "checkpoint": "save a checkpoint", "epoch": "end an epoch"}
    unseen = [words for kind, words in kinds.items() if kind not in run.milestones]
    if unseen:
        listed = " or ".join(filter(None, [", ".join(unseen[:-1]), unseen[-1]]))
        yield f"The winner ran for {format_duration(run.last_attempt_seconds)}, and was not seen to {listed}."
    if run.lasting and not run.lasting.is_settled:
        yield "The winner's pace was still changing, or had stalled only once, when its long run ended."
    if departs(run) and not (case.long_baseline and case.long_baseline.has_lasted):
        yield "The unchanged job was not run as far as the winner, so the gain may be larger than shown."
    seconds = seconds_to_limit(run, case.whole.reference) if case.whole.reference and run.long_run else None
    if seconds:
        yield f"Its memory grew slowly, and at that rate would reach its limit in {format_duration(seconds)}."


def _furthest(runs: Sequence[TrialRecord]) -> TrialRecord | None:
    valued = [run for run in runs if run.value is not None]
    return max(valued, key=lambda run: (not run.cut_short, run.last_attempt_seconds), default=None)
