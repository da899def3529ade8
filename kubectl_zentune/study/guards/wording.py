"""What people are told of guards: why a trial broke one, what they cost, and which one to add."""

import shlex
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.expressions import Guard, identifier, metrics_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.plan import CHANGES_MATHS, Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import format_duration, format_metric
from kubectl_zentune.study.guards.checks import Check, SlowdownGuard, check
from kubectl_zentune.study.guards.reach import seems_misspelt
from kubectl_zentune.study.runs import Runs

_MOST_NAMES = 30  # that a message lists
_ALIKE = 0.75  # a name this near is offered in its place; a wrong offer costs nothing


def at_step(steps: float) -> str:
    return f" at step {round(steps):,}" if round(steps) else ""


def _both_sides(found: Check) -> str:
    """Both sides, as a sentence with no full stop."""
    metric, sides = found.guard.metric, found.sides
    if sides.value is None:
        how = "became NaN or infinite" if sides.gap == "not-finite" else "was not given"
        return f"{metric} {how}"
    if isinstance(found.guard, SlowdownGuard):
        return f"The job takes {sides.value / (sides.baseline or sides.value) - 1:.1%} longer"
    text = f"{metric} is {format_metric(metric, sides.value)}{at_step(sides.steps)}"
    if sides.baseline is None or not found.guard.uses_baseline:
        return text
    when = " after less work" if sides.gap == "ahead" else ""
    return f"{text}, against {format_metric(metric, sides.baseline)}{when} in the unchanged job"


def why_broken(found: Check) -> str:
    guard = found.guard
    if found.sides.gap == "missing":
        return f"It did not give {guard.metric} where the unchanged job did, so its guard cannot be checked."
    if found.sides.gap == "ahead" and not found.is_broken_despite(0.0):
        return (
            f"It gives {guard.metric} only after the work of {round(found.sides.steps):,} unchanged steps, "
            "and the unchanged job does not get that far. Have it train and evaluate by epochs or samples."
        )
    return f"{_both_sides(found)}, which breaks '{guard.expression}'."


def why_again(best: TrialRecord, found: Check) -> str:
    if found.sides.gap == "ahead":
        return (
            f"Trial {best.number} gave {found.guard.metric} only after the work of "
            f"{round(found.sides.steps):,} unchanged steps. The unchanged job runs again, as far as that."
        )
    again = "The unchanged job runs again, to tell whether that is noise."
    return f"Trial {best.number}: {_both_sides(found)}. {again}"


def never_given(runs: Runs, guard: Guard, record: TrialRecord) -> Failure:
    plan, metric = runs.plan, guard.metric
    names = _names(record)
    listed = ", ".join(names[:_MOST_NAMES]) or "no metric at all"
    hint = "Guard one of those, or have the job print it."
    by_case = {name.lower(): name for name in names}
    nearest = get_close_matches(metric.lower(), by_case, 1, _ALIKE)
    if metric in names:
        hint = "It came only before the first step, or with no count of steps. Have the job print both."
    elif nearest:
        hint = f"Did you mean '{by_case[nearest[0]]}'?"
    elif metric in GAUGES:
        hint = "The probe measures it, in a PyTorch program. Leave out --no-probe, or guard one of those."
    if record.measured.cut_short and seems_misspelt(runs, metric, record):
        hint += "\nIf the name is right and it comes later, resume with the same guard."
    elif record.measured.cut_short and metric not in GAUGES:
        hint += (
            f"\nIf it comes later, raise --timeout-per-trial from {format_duration(plan.timeout_per_trial)}, "
            "or have the job evaluate sooner."
        )
    ran = format_duration(record.measured.seconds) if record.measured.cut_short else "a whole run"
    words = f"It gave no '{metric}' in {ran}, which a guard names. It gave: {listed}."
    return Failure("no-metric", words, hint)


def out_of_reach(found: Check, baseline: TrialRecord) -> Failure:
    """For a baseline that ran to its time limit. Each trial would do the same."""
    ran = format_duration(baseline.measured.seconds)
    return Failure(
        "guard",
        f"After {ran}, {_both_sides(found)}, which does not yet meet '{found.guard.expression}'.",
        "Compare it with `baseline` in place of a number, or raise --timeout-per-trial.",
    )


def _names(record: TrialRecord) -> list[str]:
    """As a guard writes them, with those first that tell what was learned."""
    names = dict.fromkeys(identifier(name) for name in (*record.measured.curves, *record.measured.metrics))
    return [name for name in names if name.isidentifier()]


def still_awaited(plan: Plan, guards: Sequence[Guard], record: TrialRecord) -> str:
    """When the baseline's speed is known and it has to go on. `record` has what it has shown so far."""
    metrics = list(dict.fromkeys(guard.metric for guard in guards))
    limit = format_duration(min(plan.timeout_per_trial, plan.budget or plan.timeout_per_trial))
    text = (
        f"The speed is known. The baseline goes on until it gives {' and '.join(metrics)}, for up to {limit}."
    )
    if record.measured.projected_seconds:
        text += f" A whole run takes about {format_duration(record.measured.projected_seconds)}."
    names = _names(record)
    if any(metric not in names for metric in metrics):
        text += f" So far it gave: {', '.join(names[:_MOST_NAMES]) or 'no metric'}."
    return text


def after_baseline(runs: Runs, baseline: TrialRecord) -> Iterator[str]:
    """Where each guard is checked and what that costs, or else a guard that the study should have."""
    plan = runs.plan
    for guard in runs.guards:
        found = check(runs, guard, [baseline])
        if found.sides.value is None:
            continue
        text = (
            f"{guard.metric} is {format_metric(guard.metric, found.sides.value)}{at_step(found.sides.steps)}."
        )
        if not found.holds:
            text += f" So the unchanged job itself breaks '{guard.expression}'."
        if meaning_of(guard.metric).is_learned:
            text += f" {_cost(baseline)}"
        yield text
    if lacks_guard(plan):
        yield suggestion(plan, baseline)


def lacks_guard(plan: Plan) -> bool:
    """Whether the maths may change with nothing to check what the model then learns."""
    may_change = any(what in CHANGES_MATHS for what in plan.allow)
    return may_change and not any(meaning_of(name).is_learned for name in metrics_of(plan.guards))


def _cost(baseline: TrialRecord) -> str:
    how_far = "that far" if baseline.measured.cut_short else "to the job's end"
    text = f"Trials run {how_far}, which takes {format_duration(baseline.measured.seconds)} at this speed"
    if baseline.measured.window and baseline.measured.seconds > 2 * baseline.measured.window[1]:
        text += f", where {format_duration(baseline.measured.window[1])} would show the speed alone"
    return f"{text}."


def suggestion(plan: Plan, baseline: TrialRecord) -> str:
    allowed = " and ".join(f"--allow {what}" for what in plan.allow if what in CHANGES_MATHS)
    text = f"With {allowed} the model may learn something else, and no guard checks that."
    names = _names(baseline)
    losses = [name for name in names if meaning_of(name).role == "loss"]
    losses.sort(key=lambda name: (not meaning_of(name).is_evaluation, len(name)))
    scores = [name for name in names if meaning_of(name).is_evaluation and meaning_of(name).rises]
    if scores and not (losses and meaning_of(losses[0]).is_evaluation):
        guard = f"{scores[0]} >= baseline * 0.99"
    elif losses:
        guard = f"{losses[0]} <= baseline * 1.01"
    else:
        return f"{text} The baseline gave no loss. Have the job print one, and name it in a --guard."
    return f"{text} Add: --guard {shlex.quote(guard)}"
