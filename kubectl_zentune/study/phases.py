"""Which kind of trial comes next: the baseline, then the search, then confirmation, within the limits."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import CUT_OFF, TrialRecord, Verdict, reference_of
from kubectl_zentune.planning.cost import most_runs
from kubectl_zentune.study.confirmation.candidates import winner_of
from kubectl_zentune.study.confirmation.verdict import confirmation_reserve, judge
from kubectl_zentune.study.guards.reach import follows_guards
from kubectl_zentune.study.shared_faults import IN_A_ROW

History = Sequence[TrialRecord]


def searched(history: History) -> int:
    """The trials that count toward --n-trials. One that the user or the budget cut off is owed again."""
    return sum(t.role == "search" and t.reason not in CUT_OFF for t in history)


def needs_baseline(plan: Plan, history: History) -> bool:
    """A baseline that failed is run again on resume, unless the search already went on without it."""
    baselines = [trial for trial in history if trial.role == "baseline" and trial.state == "complete"]
    return (
        plan.baseline
        and not any(follows_guards(plan, trial) for trial in baselines)
        and not any(trial.role == "search" for trial in history)
    )


def keeps_missing_the_hardware(finished: History, history: History) -> bool:
    """Whether the latest search trials all ran on other hardware than the baseline, and so in vain."""
    recent = [trial for trial in finished if trial.role == "search"][-IN_A_ROW:]
    return len(recent) == IN_A_ROW and not any(trial.ran_like(reference_of(history)) for trial in recent)


def most_runs_left(plan: Plan, history: History, *, has_converter: bool) -> int:
    """A trial that is running counts as left."""
    most = most_runs(plan, has_converter=has_converter)
    done = [trial for trial in history if trial.state != "running"]
    is_confirming = any(trial.repeats is not None for trial in history)
    searches = 0 if is_confirming else most["search"] - searched(done)
    confirmations = most["confirm"] - (sum(trial.role == "confirm" for trial in done) if is_confirming else 0)
    return needs_baseline(plan, done) + max(searches, 0) + max(confirmations, 0)


def typical_seconds(history: History) -> float:
    """What one more trial is likely to cost."""
    ran = [
        t.last_attempt_seconds for t in history if t.state == "complete" or t.reason in ("slower", "guard")
    ]
    return statistics.median(ran) if ran else 0.0


def search_budget(plan: Plan, history: History) -> float:
    """The part of the budget that may be spent before confirmation begins."""
    if plan.budget is None:
        return math.inf
    if not any(trial.role == "search" and trial.state == "complete" for trial in history):
        return plan.budget  # with no winner there is nothing to confirm
    return plan.budget - confirmation_reserve(plan, history)


def budget_ended_search(plan: Plan, history: History) -> bool:
    """Whether it did so before the search could tell the knobs' effects apart."""
    before = [trial for trial in history if trial.role != "confirm"]
    wanted = min(2 * len(plan.knobs), most_runs(plan, has_converter=False)["search"])
    if plan.budget is None or searched(before) >= wanted:
        return False
    spent = sum(trial.seconds for trial in before)
    return spent + typical_seconds(before) >= search_budget(plan, before)


def verdict_of(plan: Plan, history: History) -> Verdict:
    return judge(plan, history, winner_of(plan, history))


def verdict_so_far(plan: Plan, history: History) -> Verdict:
    """Of a study with work left, which may still find a gain."""
    verdict = verdict_of(plan, history)
    if verdict.name != "no-gain":
        return verdict
    return Verdict("unconfirmed", verdict.baseline, verdict.best, note="No trial has been better so far.")
