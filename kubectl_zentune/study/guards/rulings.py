"""Whether a trial or a winner has broken a guard, given the metric's noise.

A search trial is given the benefit of a doubt, since the winner is checked again. A winner is not: its fresh
runs must keep the guard on average.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.study.confirmation.significance import ASSUMED_NOISE, student_quantile
from kubectl_zentune.study.guards import wording
from kubectl_zentune.study.guards.checks import Check, Checker, SlowdownGuard, guards_of, is_on_learning

History = Sequence[TrialRecord]
Ruling = Literal["kept", "broken", "unsure"]

MOST_NOISE = 0.25  # until a run has been repeated, a metric may be off by this share of itself
RISK = 0.05


def checks_of(plan: Plan, history: History, record: TrialRecord) -> list[Check]:
    checker = Checker(plan, history)
    return [checker.check(guard, [record]) for guard in guards_of(plan)]


def trial_fault(plan: Plan, history: History, record: TrialRecord) -> Failure | None:
    """For a run that has just given its value. It also notes the run's excess."""
    if record.role == "confirm" and record.is_unchanged_job:
        return None
    sets_the_scale = not any(run is not record and (run.value is not None or run.estimate) for run in history)
    checks = checks_of(plan, history, record)
    for check in checks:
        is_absent = check.gap == "missing" and not isinstance(check.guard, SlowdownGuard)
        if is_absent and (sets_the_scale or record.role == "baseline"):
            return wording.never_given(plan, history, check, record)
        if check.gap == "not-finite" and record.role == "baseline":
            return Failure("not-finite", wording.why_broken(check))
        is_out_of_reach = record.cut_short and not (check.holds or check.guard.uses_baseline)
        if is_out_of_reach and is_on_learning(check.guard) and record.role == "baseline":
            return wording.out_of_reach(check, record)
    if record.role == "baseline":
        return None
    record.guard_excess = _worst_excess(checks)
    if record.role == "confirm":  # the runs of both sides decide the rest together
        checks = [check for check in checks if check.value is None or not check.guard.uses_baseline]
    broken = _first_broken(plan, history, checks)
    return Failure("guard", wording.why_broken(broken)) if broken else None


def has_broken_early(plan: Plan, history: History, record: TrialRecord) -> bool:
    """Whether a trial breaks a guard on its memory or its speed, so that what it learns is of no interest."""
    checks = checks_of(plan, history, record)
    early = [check for check in checks if check.value is not None and not is_on_learning(check.guard)]
    return any(_breaks_in_search(plan, history, check) for check in early)


def _first_broken(plan: Plan, history: History, checks: list[Check]) -> Check | None:
    broken = [check for check in checks if _breaks_in_search(plan, history, check)]
    # One that ended early for another guard may not have given this one's metric yet.
    return min(broken, key=lambda check: is_on_learning(check.guard), default=None)


def _breaks_in_search(plan: Plan, history: History, check: Check) -> bool:
    if check.value is None:
        return not isinstance(check.guard, SlowdownGuard)
    if check.gap == "ahead" and not _may_go_further(history, check):
        return True
    # One that is ahead and still worse would be no better against a baseline that had caught up.
    is_checked_again = plan.confirm > 0 and check.guard.uses_baseline
    return check.is_broken_despite(_doubt(check) if is_checked_again else 0.0)


def _worst_excess(checks: list[Check]) -> float | None:
    return max((check.excess for check in checks), default=None)


def _doubt(check: Check) -> float:
    if check.freedom:
        return check.error
    share = ASSUMED_NOISE if isinstance(check.guard, SlowdownGuard) else MOST_NOISE
    return max(check.error, share * abs(check.baseline or 0.0))


def _may_go_further(history: History, check: Check) -> bool:
    """Not if the unchanged job has run to its end, or has been sent that far in vain."""
    for run in history:
        readings = run.guarded.get(check.guard.metric)
        if run.is_unchanged_job and readings and run.state in ("complete", "failed"):
            has_ended = run.value is not None and not run.cut_short
            if has_ended or readings.goal >= check.steps:
                return False
    return True


def rejudged(plan: Plan, history: History) -> list[TrialRecord]:
    """The trials, with those failed that later runs of the unchanged job have shown to break a guard."""
    guards = guards_of(plan)
    if not guards:
        return list(history)
    checker = Checker(plan, history)
    confirmed = {record.repeats for record in history}
    seen = []
    for record in history:
        if record.role == "search" and record.value is not None and record.number not in confirmed:
            checks = [checker.check(guard, [record]) for guard in guards]
            record = replace(record, guard_excess=_worst_excess(checks))
            broken = _first_broken(plan, history, checks)
            if broken:
                record = replace(record, state="failed", reason="guard", value=None, estimate=record.value)
                record.message = wording.why_broken(broken)
        seen.append(record)
    return seen


def newly_broken(plan: Plan, history: History, latest: TrialRecord) -> list[TrialRecord]:
    """The trials that the latest run of the unchanged job has shown to break a guard."""
    before = rejudged(plan, [record for record in history if record is not latest])
    known = {record.number for record in before if record.reason == "guard"}
    return [each for each in rejudged(plan, history) if each.reason == "guard" and each.number not in known]


def open_checks(plan: Plan, history: History, best: TrialRecord) -> list[Check]:
    """Those of the best trial that another run of the unchanged job would decide."""
    was_repeated = any(run.role == "confirm" and run.state in ("complete", "failed") for run in history)
    checks = checks_of(plan, history, best)
    ahead = [check for check in checks if check.gap == "ahead" and _may_go_further(history, check)]
    if ahead or was_repeated:
        return ahead
    return [check for check in checks if not (check.holds or check.gap or check.freedom)]


def on_winner(check: Check, *, is_last_look: bool) -> Ruling:
    """From a winner's fresh runs. `is_last_look` says that no more will come."""
    if check.value is None:
        return "unsure"
    margin = 0.0
    if check.guard.uses_baseline and not is_last_look:
        margin = check.error * student_quantile(1 - RISK, check.freedom) if check.freedom else _doubt(check)
    if check.is_broken_despite(margin):
        return "broken"
    return "kept" if check.holds_despite(margin) else "unsure"
