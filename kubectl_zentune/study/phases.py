"""Which run comes next: the baseline, then the search, then confirmation, each within the limits."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.trial import CUT_OFF, Order, TrialRecord
from kubectl_zentune.planning.cost import most_runs
from kubectl_zentune.search.search import Search
from kubectl_zentune.study import goals
from kubectl_zentune.study.confirmation.comparison import Comparison
from kubectl_zentune.study.guards import wording
from kubectl_zentune.study.guards.reach import follows_guards
from kubectl_zentune.study.guards.rulings import open_checks
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.trimming import most_trims

OBVIOUS_LEAD = math.log(2)  # one pair of fresh runs is all but sure to confirm a gain of this size


def searched(history: Sequence[TrialRecord]) -> int:
    """The trials that count toward --n-trials. One that the user or the budget cut off is owed again."""
    return sum(run.role == "search" and run.reason not in CUT_OFF for run in history)


def needs_baseline(runs: Runs) -> bool:
    """A baseline that failed is run again on resume, unless the search already went on without it."""
    is_done = any(follows_guards(runs.plan, run) for run in runs.counted(runs.having("baseline")))
    return runs.plan.baseline and not is_done and not runs.having("search")


def catching_up(runs: Ranking) -> tuple[Order, str] | None:
    """A run of the unchanged job during the search, to decide the best trial's guards; and why."""
    best = runs.best
    if not (best and best.role == "search" and runs.unchanged) or runs.confirming:
        return None
    checks = open_checks(runs, best)
    goal = goals.catching_up(runs, checks) if checks else None
    return (Order("confirm", goal=goal), wording.why_again(best, checks[0])) if goal else None


def after_search(runs: Ranking, search: Search, inspection: Inspection | None) -> Order | None:
    winner, trim = runs.choice(search)
    if trim and typical_seconds(runs) + confirmation_reserve(runs) < runs.left:
        return replace(trim, goal=goals.usual(runs))
    order = next_confirmation(runs, winner, inspection) if winner else None
    return order or _closing_baseline(runs)


def _closing_baseline(runs: Ranking) -> Order | None:
    """Trials that show no gain may have met a slower node, even those that ran as fast as the baseline."""
    searched = (run for run in runs.having("search") if not runs.other_hardware(run))
    is_timed = any(run.is_ranked and (runs.plan.cheapest or run.reason != "guard") for run in searched)
    if not (runs.plan.confirm and runs.is_ratio and runs.unchanged and is_timed):
        return None
    has_run = any(run.reason not in CUT_OFF for run in runs.having("confirm"))
    if has_run or Comparison(runs, runs.best).is_promising or runs.unchanged[0].measured.seconds > runs.left:
        return None
    return Order("confirm", goal=goals.usual(runs))


def next_confirmation(runs: Runs, winner: TrialRecord, inspection: Inspection | None = None) -> Order | None:
    """The winner and the unchanged job run in turn, until the answer is clear."""
    case, most = Comparison(runs, winner), runs.plan.confirm
    if not most or case.obstacle or case.faults or not (case.winners or case.is_promising):
        return None
    if winner.measured.short_seconds > runs.left:
        return None
    order = Order("confirm", winner.params, winner.number, goals.for_winner(case, inspection))
    if len(case.baselines) < min(len(case.winners), most):
        return Order("confirm", goal=goals.for_baseline(case, inspection)) if case.ran_last else order
    is_noisy = any(not each.sides.gap for each in case.guards_that_are("unsure"))
    has_doubts = case.finding == "improved" and (case.may_be_two_kinds_of_node or is_noisy)
    if (case.finding == "unconfirmed" or has_doubts) and len(case.winners) < most:
        return order
    # As when a resume has the budget that was lacking.
    return order if case.finding == "improved" and order.goal.is_long and case.may_run_long else None


def most_runs_left(runs: Runs) -> int:
    """A trial that is running counts as left."""
    most = most_runs(runs.plan)
    done = [run for run in runs.trials if run.state != "running"]
    if runs.confirming:
        return max(most["confirm"] - sum(run.role == "confirm" for run in done), 0)
    return needs_baseline(runs) + max(most["search"] - searched(done), 0) + most["confirm"]


def typical_seconds(runs: Runs) -> float:
    """What one more trial is likely to cost."""
    return median([run.measured.short_seconds for run in runs.trials if run.is_ranked] or [0.0])


def search_budget(runs: Ranking) -> float:
    """The part of the budget that may be spent before confirmation begins."""
    if runs.plan.budget is None:
        return math.inf
    if not runs.counted(runs.having("search")):
        return runs.plan.budget  # with no winner there is nothing to confirm
    trims = most_trims(runs, runs.best) if runs.best and Comparison(runs, runs.best).is_promising else 0
    return runs.plan.budget - confirmation_reserve(runs) - goals.SPARE * trims * typical_seconds(runs)


def confirmation_reserve(runs: Ranking) -> float:
    """The seconds that confirming the best trial so far is likely to take."""
    if not (runs.plan.baseline and runs.plan.confirm and runs.unchanged and runs.best):
        return 0.0
    best, case = runs.best, Comparison(runs, runs.best)
    # One pair is also all that is held back until there is a gain to confirm.
    is_obvious = runs.is_ratio and case.lead > OBVIOUS_LEAD
    is_one_pair = best.role != "search" or not case.is_promising or is_obvious
    pair = median(run.measured.seconds for run in runs.unchanged) + best.measured.short_seconds
    seconds = min(1 if is_one_pair else 2, runs.plan.confirm) * pair
    longer = max(goals.long_seconds(best) - best.measured.seconds, 0.0) if case.needs_long_run else 0.0
    has_room = goals.SPARE * (seconds + longer) < (runs.plan.budget or math.inf)
    return goals.SPARE * (seconds + longer if has_room else seconds)


def budget_ended_search(runs: Runs) -> bool:
    """Whether it did so before the search could tell the knobs' effects apart."""
    plan = runs.plan
    before = Ranking(plan, [run for run in runs.trials if run.role != "confirm"])
    if plan.budget is None or searched(before.trials) >= min(2 * len(plan.knobs), most_runs(plan)["search"]):
        return False
    return before.spent + typical_seconds(before) >= search_budget(before)
