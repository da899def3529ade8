"""Which guards a running trial still has to give the metric for."""

import math
from difflib import get_close_matches

from kubectl_zentune.measurement import same_work
from kubectl_zentune.model.expressions import Guard, identifier, metrics_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.guards.checks import curves_of, has_diverged, is_on_learning, points_of
from kubectl_zentune.study.runs import Runs

PATIENCE = 2.0  # times the baseline's steps and time, after which a metric is not going to come
TO_MEET_A_LIMIT = 3.0  # times the baseline's work, for a fixed limit on what is learned
SLIP = 0.9  # the likeness of a misspelt name; `best_acc` and `test_acc` have less


def awaited(runs: Runs, record: TrialRecord, window_steps: float) -> list[Guard]:
    """Its speed was known after `window_steps`. Nothing is awaited of a run that can no longer win."""
    guards = [guard for guard in runs.guards if guard.metric not in GAUGES]
    if any(has_diverged(guard.metric, record) for guard in guards):
        return []
    unmet = [guard for guard in guards if not _is_met(runs, guard, record, window_steps)]
    return [] if any(_is_hopeless(runs, guard, record) for guard in unmet) else unmet


def follows_guards(plan: Plan, record: TrialRecord) -> bool:
    """False for a baseline that ran before its study was given one of the guards."""
    return set(metrics_of(plan.guards)) - GAUGES <= record.order.goal.metrics.keys()


def seems_misspelt(runs: Runs, metric: str, record: TrialRecord) -> bool:
    """Not if an earlier baseline ended for want of it, and the user has resumed with the same name."""
    if any(run.reason == "no-metric" and metric in run.order.goal.metrics for run in runs.trials):
        return False
    given = [identifier(name).lower() for name in record.measured.metrics]
    return bool(get_close_matches(metric.lower(), given, 1, SLIP))


def _is_met(runs: Runs, guard: Guard, record: TrialRecord, window_steps: float) -> bool:
    curves = curves_of(runs, guard.metric, [record])
    if not curves or not is_on_learning(guard):
        return bool(curves)
    curve, goal = curves[0], record.order.goal.metrics[guard.metric]
    # An evaluation after the first few steps says little, so a later one is waited for.
    not_early = window_steps * (record.measured.step_size or 1.0) / 2
    if guard.uses_baseline:  # with no count of steps, only whole runs compare
        return record.measured.steps > 0 and same_work.reaches(curve, goal or not_early)
    work = curve[-1][0]
    if goal and work >= TO_MEET_A_LIMIT * goal:
        return True
    latest = same_work.value_at(curve, work, is_noisy=not meaning_of(guard.metric).is_evaluation)
    return work >= not_early and guard.holds(latest.value)


def _is_hopeless(runs: Runs, guard: Guard, record: TrialRecord) -> bool:
    measured, plan = record.measured, runs.plan
    usual = next((run.measured for run in runs.unchanged if follows_guards(plan, run)), None)
    if not measured.steps:
        return False
    if usual:  # it may evaluate after so many steps, or so many samples, or so many minutes
        goal = record.order.goal.metrics[guard.metric] * (1 if guard.uses_baseline else TO_MEET_A_LIMIT)
        is_past = measured.steps * min(measured.step_size or 1.0, 1.0) > PATIENCE * goal
        return is_past and measured.seconds > PATIENCE * usual.seconds
    if points_of(guard.metric, record) or guard.metric in map(identifier, measured.metrics):
        return False
    # Evaluations have come without it, and the job's end is beyond a trial's limit.
    evaluated = any(len(each) > 1 for name, each in measured.curves.items() if meaning_of(name).is_evaluation)
    is_too_long = (measured.projected_seconds or 0.0) > min(plan.timeout_per_trial, plan.budget or math.inf)
    return (evaluated and is_too_long) or seems_misspelt(runs, guard.metric, record)
