"""How far each run is to go once its speed is known.

A search trial goes as far as its guards need. The winner's first fresh run is a long one, so that a false
winner falls cheaply. The unchanged job then goes as far as the winner did, where that may change the answer.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.measurement import same_work
from kubectl_zentune.model.expressions import metrics_of
from kubectl_zentune.model.metric import PEAKS, meaning_of
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.trial import Goal, Measured, TrialRecord
from kubectl_zentune.study.confirmation.comparison import Comparison
from kubectl_zentune.study.guards.checks import Check, curves_of, due_steps
from kubectl_zentune.study.runs import Runs, departure
from kubectl_zentune.study.soundness import lowers_limit

LEAST_SECONDS = 90.0  # prefetched batches have drained by then, and most periodic stalls have come
LEAST_WINDOWS = 5  # a job whose speed takes long to know also takes long to change it
EXTRA = 2.5  # times its least length: twice, to learn whether a stall comes again, and the stall itself
SPARE = 1.1  # a run that a limit cuts off just before its goal is wasted
LEEWAY = 1.5  # a milestone takes time of its own, beyond the steps that lead to it
BUDGET_SHARE = 0.5  # of what is left, for one run; the other side may have to go as far
STUDY_SHARE = 0.1  # of one run of the job; with no budget, a long run waits for nothing beyond this
USUAL_ALLOWANCE = 300.0  # seconds, where there is no budget and the job's length is not known
MOST_ALLOWANCE = 1800.0  # however large the budget is
MINOR_CHANGE = 0.15  # of the winner's pace in its long run, if that is also under a quarter of its gain
STEPS_BEYOND = 12  # after a brought-forward evaluation and save, so that their stalls are seen to end

_INTERVAL = re.compile(
    r"(eval|val|valid|validation|test|save|ckpt|checkpoint)\w*_(steps|interval|every\w*|freq\w*)"
)


def usual(runs: Runs) -> Goal:
    """Each guarded metric, where the baseline gave it."""
    metrics = metrics_of(runs.plan.guards)
    return Goal({each: due_steps(runs, each) if meaning_of(each).is_learned else 0.0 for each in metrics})


def may_go_on(runs: Runs, inspection: Inspection | None) -> Goal:
    """For a trial that may become the long run. Its pod must know now when to evaluate: past any window."""
    assert runs.reference
    at = _bring_forward_at(runs.reference.measured, inspection, LEEWAY * LEAST_SECONDS)
    goal = usual(runs)
    if any(run.order.goal.is_long and run.state == "failed" for run in runs.trials):
        # A fault that comes late is only ruled out by going as far.
        goal = _long(runs, runs.reference, inspection, BUDGET_SHARE * runs.left, checkpoint=False) or goal
    return replace(goal, bring_forward_at=None if runs.plan.guards else at)


def going_on(goal: Goal, run: TrialRecord) -> Goal | None:
    """A long run's goal, for a trial that is running already. None if it cannot get that far."""
    at, timing = run.order.goal.bring_forward_at, run.measured.timing
    if not (goal.bring_forward_at and goal.most_seconds):
        return goal if goal.is_long else None
    if not (at and timing and timing.step_seconds) or _past(at) * timing.step_seconds > goal.most_seconds:
        return None
    return replace(goal, bring_forward_at=at, steps=max(goal.steps, at + STEPS_BEYOND))


def catching_up(runs: Runs, checks: Sequence[Check]) -> Goal | None:
    """For the unchanged job, to decide a search trial's guards. None if the budget has no room for that."""
    goal = usual(runs)
    ahead = {each.guard.metric: each.sides.steps for each in checks if each.sides.gap == "ahead"}
    times = max([1.0, *(steps / (goal.metrics[metric] or 1.0) for metric, steps in ahead.items())])
    if times * runs.unchanged[-1].measured.seconds > BUDGET_SHARE * runs.left:
        return None
    return Goal(goal.metrics | ahead)


def to_checkpoint(runs: Runs, inspection: Inspection | None) -> Goal | None:
    """For the unchanged job, to see its peak of memory. The winner will have to go as far."""
    assert runs.reference
    return _long(runs, runs.reference, inspection, BUDGET_SHARE * runs.left, checkpoint=True)


def long_seconds(winner: TrialRecord) -> float:
    """What its long run costs if all goes well."""
    measured = winner.measured
    return min(_startup(measured) + _least_seconds(measured), measured.projected_seconds or math.inf)


def for_winner(case: Comparison, inspection: Inspection | None) -> Goal:
    """It is not long where the winner has lasted already, or the limits leave no room."""
    runs, winner, goal = case.runs, case.winner, usual(case.runs)
    assert winner and runs.reference
    if case.needs_long_run:
        checkpoint = lowers_limit(winner, runs.reference)
        goal = _long(runs, winner, inspection, runs.left, checkpoint=checkpoint) or goal
    read_at = {each.guard.metric: each.sides.steps for each in case.guard_checks if each.guard.uses_baseline}
    further = {metric: max(due, read_at.get(metric, 0.0)) for metric, due in goal.metrics.items() if due}
    return replace(goal, metrics=goal.metrics | further)


def for_baseline(case: Comparison, inspection: Inspection | None) -> Goal:
    runs, goal = case.runs, _as_far_as_winner(case, inspection) or Goal()
    metrics = usual(runs).metrics
    for guard in runs.guards:
        due, curves = metrics[guard.metric], curves_of(runs, guard.metric, case.fresh_winners)
        if due and curves and guard.uses_baseline:  # to the winner's furthest value that it can afford
            first = runs.unchanged[0].measured
            steps_a_second = due_steps(runs, guard.metric) / max(first.seconds - _startup(first), 1.0)
            affordable = min(USUAL_ALLOWANCE, BUDGET_SHARE * runs.left) * steps_a_second
            later = [work for work, _ in curves[0] if work >= (1 - same_work.NEAR) * due] or [due]
            metrics[guard.metric] = max([later[0], *(work for work in later if work <= affordable)])
    return replace(goal, metrics=metrics)


def _long(
    runs: Runs, like: TrialRecord, inspection: Inspection | None, left: float, *, checkpoint: bool
) -> Goal | None:
    assert runs.reference
    measured = like.measured
    # The unchanged job still has to run beside it.
    room = _room(runs, left - SPARE * runs.reference.measured.seconds, measured)
    least = _least_seconds(measured)
    if room < long_seconds(like) - _startup(measured):
        return None
    # A winner with less memory goes through all that the unchanged job was seen to.
    saved = [run.measured for run in runs.unchanged if checkpoint and "checkpoint" in run.measured.milestones]
    allowance = min(max(least, _allowance(runs, left), *(LEEWAY * each.seconds for each in saved)), room)
    step_seconds = (measured.timing and measured.timing.step_seconds) or math.inf
    due = [_past(steps) for steps in _due_steps(measured, inspection) if steps * step_seconds <= allowance]
    trained = least / step_seconds  # time that goes into evaluating or saving shows nothing of training
    steps = max([trained, *due, *(each.steps for each in saved if measured.step_size == 1)])
    for_steps = LEEWAY * steps * step_seconds if steps else 0.0
    most = max(EXTRA * least, for_steps, allowance if checkpoint else 0.0)
    forward_at = _bring_forward_at(measured, inspection, least / 2)
    return Goal(usual(runs).metrics, least, min(most, room), steps, checkpoint, forward_at)


def _as_far_as_winner(case: Comparison, inspection: Inspection | None) -> Goal | None:
    """Where the winner's pace changed or its run ended, or a guard compares peaks, which grow with time."""
    runs, longest, reference = case.runs, case.long_winner, case.runs.reference
    if not (longest and longest.measured.lasting and reference):
        return None
    if runs.has_whole_run or any(run.order.goal.is_long for run in case.baselines):
        return None
    winner, base, lasting = longest.measured, reference.measured, longest.measured.lasting
    # A minor change is only ever counted against the winner, and is not worth a long run of the slow job.
    minor = min(MINOR_CHANGE, (case.time_loss(reference) - case.time_loss(longest)) / 4)
    has_changed = departure(longest) and abs(math.log(lasting.slowdown)) > minor
    compares_peaks = any(each.uses_baseline and each.metric in PEAKS for each in runs.guards)
    most = min(max(EXTRA * LEAST_SECONDS, _allowance(runs, runs.left)), _room(runs, runs.left, base))
    if most <= 0 or not (has_changed or case.has_unchecked_end or compares_peaks):
        return None
    if not (winner.timing and base.timing and base.timing.step_seconds):
        return Goal(least_seconds=min(lasting.seconds, most), most_seconds=most)
    forward_at = _bring_forward_at(base, inspection, 0.0) if lasting.brought_forward else None
    seen = lasting.stall_step or (0.0 if forward_at else winner.timing.steps)
    steps = max(_past(seen * max(winner.step_size or 1.0, 1.0)), (forward_at or 0) + STEPS_BEYOND)
    total = base.timing.total_steps
    if not winner.cut_short:
        steps = math.ceil(SPARE * max(steps, total or 0))  # to its end, as the winner went
    is_too_far = min(steps, total or math.inf) * base.timing.step_seconds > most
    if is_too_far and (lasting.stall_step or not winner.cut_short):
        return None  # it would not get there. Leaving its stalls out can only make the gain look smaller
    return Goal(most_seconds=most, steps=steps, bring_forward_at=forward_at)


def _past(steps: float) -> float:
    """Steps are heard of only now and then, so a milestone's step is known no better than this."""
    return (1 + same_work.NEAR) * steps + 2


def _least_seconds(measured: Measured) -> float:
    start, end = measured.window or (0.0, 0.0)
    return max(LEAST_SECONDS, LEAST_WINDOWS * (end - start))


def _startup(measured: Measured) -> float:
    return measured.startup_seconds or (measured.window[0] if measured.window else 0.0)


def _room(runs: Runs, left: float, like: Measured) -> float:
    """The seconds of training that the limits leave for a run that starts like another."""
    return min(left, runs.plan.timeout_per_trial) - SPARE * _startup(like) - 1


def _allowance(runs: Runs, left: float) -> float:
    """The seconds that may be spent on waiting for an evaluation, a checkpoint or the end of an epoch."""
    assert runs.reference
    base = runs.reference.measured
    if runs.plan.budget:
        return min(BUDGET_SHARE * left, MOST_ALLOWANCE)
    if base.projected_seconds is None:
        return USUAL_ALLOWANCE
    # Two pairs of short runs may follow. Interrupted runs are left out, so that they change nothing.
    spent = sum(run.seconds for run in runs.trials if run.reason != "interrupted") + 4 * base.seconds
    return min(STUDY_SHARE * base.projected_seconds - spent, MOST_ALLOWANCE)


def _due_steps(measured: Measured, inspection: Inspection | None) -> list[float]:
    """The steps at which the job is known to end an epoch, evaluate or save."""
    timing = measured.timing
    due = [timing.epoch_steps] if timing and timing.epoch_steps else []
    if inspection is None:
        return due
    loader = inspection.loader
    batch = loader.arguments.get("batch_size") if loader else None
    if loader and loader.batches and isinstance(batch, int) and timing and timing.step_samples:
        due.append(loader.batches * batch * (inspection.data_parallel or 1) / timing.step_samples)
    if inspection.framework != "transformers":  # whose own are brought forward
        for name, option in inspection.options.items():
            is_count = isinstance(option.value, int) and not isinstance(option.value, bool)
            if is_count and _INTERVAL.fullmatch(name.rpartition(".")[2].lower()):
                due.append(float(option.value or 0))
    return [steps for steps in due if steps > 0]


def _bring_forward_at(like: Measured, inspection: Inspection | None, seconds: float) -> int | None:
    """A step that comes after the window. It is a step and not a time, so that all ranks agree on it."""
    timing = like.timings.get("probe")
    if not (inspection and inspection.framework == "transformers" and timing and timing.step_seconds):
        return None
    return math.ceil(max(LEEWAY * timing.steps, seconds / timing.step_seconds))
