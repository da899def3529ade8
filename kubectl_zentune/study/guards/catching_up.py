"""Runs the unchanged job again during the search, when the best trial's guards cannot be decided without."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord, reference_of
from kubectl_zentune.model.work import Readings
from kubectl_zentune.study.confirmation.candidates import for_search
from kubectl_zentune.study.guards import wording
from kubectl_zentune.study.guards.checks import Checker, guards_of
from kubectl_zentune.study.guards.rulings import open_checks


def owed_run(plan: Plan, history: Sequence[TrialRecord]) -> tuple[TrialRecord, str] | None:
    """A run with no number yet, and why it is needed."""
    reference = reference_of(history)
    if not (guards_of(plan) and plan.objective and reference and reference.is_unchanged_job):
        return None
    latest = next((run for run in reversed(history) if not run.is_unchanged_job), None)
    if latest is None or latest.role != "search":
        return None
    loss = plan.objective.loss
    valued = [run for run in for_search(plan, history) if run.value is not None and run.role != "confirm"]
    number = min(valued, key=lambda run: loss(run.value or 0.0)).number
    best = next(run for run in history if run.number == number)
    checks = open_checks(plan, history, best) if best.role == "search" else []
    if not checks:
        return None
    ahead = [check for check in checks if check.gap == "ahead"]
    checker = Checker(plan, history)
    times = max([1.0, *(check.steps / (checker.first_goal(check.guard.metric) or 1.0) for check in ahead)])
    left = (plan.budget or math.inf) - sum(run.seconds for run in history)
    if times * checker.unchanged[-1].last_attempt_seconds > left / 2:
        return None
    goals = {check.guard.metric: Readings(check.steps) for check in ahead}
    return TrialRecord(-1, "confirm", guarded=goals), wording.why_again(best, checks[0])
