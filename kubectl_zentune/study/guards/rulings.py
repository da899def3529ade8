"""Whether a trial or a winner has broken a guard, given the metric's noise.

A search trial is given the benefit of a doubt, since the winner is checked again. A winner is not: its fresh
runs must keep the guard on average.
"""

from typing import Literal

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.guards import wording
from kubectl_zentune.study.guards.checks import Check, SlowdownGuard, check, guards_of, is_on_learning
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.significance import ASSUMED_NOISE, student_quantile

Outcome = Literal["kept", "broken", "unsure"]

MOST_NOISE = 0.25  # until a run has been repeated, a metric may be off by this share of itself
RISK = 0.05  # of ruling wrongly on a winner before its last pair of runs


def checks_of(runs: Runs, record: TrialRecord) -> list[Check]:
    return [check(runs, guard, [record]) for guard in guards_of(runs)]


def trial_fault(runs: Runs, record: TrialRecord) -> Failure | None:
    """For a run with a value. If it is of the unchanged job, `runs` has it too."""
    if record.role == "confirm" and record.is_unchanged_job:
        return None
    checks, is_baseline = checks_of(runs, record), record.role == "baseline"
    is_first = not any(run.is_ranked and run.number != record.number for run in runs.trials)
    for each in checks:
        gap, guard = each.sides.gap, each.guard
        if gap == "missing" and not isinstance(guard, SlowdownGuard) and (is_first or is_baseline):
            return wording.never_given(runs, guard, record)
        if is_baseline and gap == "not-finite":
            return Failure("not-finite", wording.why_broken(each))
        is_out_of_reach = record.measured.cut_short and not (each.holds or guard.uses_baseline)
        if is_baseline and is_out_of_reach and is_on_learning(guard):
            return wording.out_of_reach(each, record)
    if record.order.repeats is not None:  # the runs of both sides decide the rest together
        checks = [each for each in checks if each.sides.value is None or not each.guard.uses_baseline]
    return None if is_baseline else first_broken(runs, checks)


def first_broken(runs: Runs, checks: list[Check]) -> Failure | None:
    broken = [each for each in checks if _breaks_in_search(runs, each)]
    # One that ended early for another guard may not have given this one's metric yet.
    first = min(broken, key=lambda each: is_on_learning(each.guard), default=None)
    return Failure("guard", wording.why_broken(first)) if first else None


def has_broken_early(runs: Runs, record: TrialRecord) -> bool:
    """Whether a trial breaks a guard on its memory or its speed, so that what it learns is of no interest."""
    early = (check(runs, guard, [record]) for guard in guards_of(runs) if not is_on_learning(guard))
    return any(each.sides.value is not None and _breaks_in_search(runs, each) for each in early)


def _breaks_in_search(runs: Runs, found: Check) -> bool:
    if found.sides.value is None:
        return not isinstance(found.guard, SlowdownGuard)
    if found.sides.gap == "ahead" and not _may_go_further(runs, found):
        return True
    # One that is ahead and still worse would be no better against a baseline that had caught up.
    is_checked_again = runs.plan.confirm > 0 and found.guard.uses_baseline
    return found.is_broken_despite(_doubt(found) if is_checked_again else 0.0)


def _doubt(found: Check) -> float:
    if found.sides.freedom:
        return found.sides.error
    share = ASSUMED_NOISE if isinstance(found.guard, SlowdownGuard) else MOST_NOISE
    return max(found.sides.error, share * abs(found.sides.baseline or 0.0))


def _may_go_further(runs: Runs, found: Check) -> bool:
    """Not if the unchanged job has run to its end, or has been sent that far in vain."""
    if runs.has_whole_run:
        return False
    tried = (run for run in runs.trials if run.is_unchanged_job and run.state in ("complete", "failed"))
    return all(run.order.goal.metrics.get(found.guard.metric, 0.0) < found.sides.steps for run in tried)


def open_checks(runs: Runs, best: TrialRecord) -> list[Check]:
    """Those of the best trial that another run of the unchanged job would decide."""
    checks = checks_of(runs, best)
    ahead = [each for each in checks if each.sides.gap == "ahead" and _may_go_further(runs, each)]
    repeats = (run for run in runs.having("confirm") if not run.is_candidate)
    if ahead or any(run.state in ("complete", "failed") for run in repeats):
        return ahead
    return [each for each in checks if not (each.holds or each.sides.gap or each.sides.freedom)]


def on_winner(found: Check, *, is_last_look: bool) -> Outcome:
    """From a winner's fresh runs. `is_last_look` says that no more will come."""
    sides = found.sides
    if sides.value is None:
        return "unsure"
    margin = 0.0
    if found.guard.uses_baseline and not is_last_look:
        margin = sides.error * student_quantile(1 - RISK, sides.freedom) if sides.freedom else _doubt(found)
    if found.is_broken_despite(margin):
        return "broken"
    return "kept" if found.holds_despite(margin) else "unsure"
