"""Which fresh run confirms a winner next, and the verdict that they all give."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Literal

from kubectl_zentune.model.cost import Cheapest, Saving, relative_price
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, Projection, TrialRecord, Verdict
from kubectl_zentune.model.text import format_params
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.model.work import NOTABLE_SLOWDOWN
from kubectl_zentune.study.confirmation import evidence, long_run
from kubectl_zentune.study.confirmation.candidates import at_price, falls
from kubectl_zentune.study.confirmation.comparison import PASSING_FAULTS, Comparison, faults_of, values_of
from kubectl_zentune.study.guards.rulings import rejudged

History = Sequence[TrialRecord]


def next_confirmation(
    plan: Plan, history: History, winner: TrialRecord, *, may_run_long: bool = True
) -> Literal["winner", "baseline"] | None:
    case = Comparison(plan, history, winner)
    if case.obstacle or faults_of(case.winners) or not (case.winners or case.is_promising):
        return None
    if len(case.winners) > len(case.baselines) and len(case.baselines) < plan.confirm:
        return "baseline"
    finding = case.finding(case.gain) if case.gain else "unconfirmed"
    has_doubts = case.may_be_two_kinds_of_node or any(c.gap is None for c in case.guards_that_are("unsure"))
    is_open = finding == "unconfirmed" or (finding == "improved" and has_doubts)
    if is_open and len(case.winners) < plan.confirm:
        return "winner"
    # As when a resume has the budget that was lacking.
    may_run_long = may_run_long and plan.confirm > 0
    owes_long_run = finding == "improved" and may_run_long and long_run.needs_long_run(case)
    return "winner" if owes_long_run and sum(bool(run.long_run) for run in case.winners) < 2 else None


def judge(plan: Plan, history: History, winner: TrialRecord | None) -> Verdict:
    if plan.objective is None or not values_of(history):
        if any(record.reason == "guard" and record.role == "search" for record in history):
            return Verdict("failed", note="None kept the guards.")
        is_cut_off = any(record.reason == "budget" for record in history)
        return Verdict("failed", note="The budget ran out before any did." if is_cut_off else "")
    fallen = falls(plan, history)
    if winner is None and fallen and fallen[-1].reason in PASSING_FAULTS:
        winner = fallen[-1].winner  # it may have been bad luck
    case = Comparison(plan, history, winner)
    verdict = _judge(case) if winner else _without_winner(case, has_fallen=bool(fallen))
    cautions = evidence.on_hardware(history, case.whole.reference)
    for fall in fallen:
        if winner is None or fall.winner.number != winner.number:
            looked = "cheaper" if plan.cheapest else "faster"
            cautions.append(
                f"{format_params(fall.winner.params)} looked {looked}, but {fall.message}".strip()
            )
    cautions += evidence.on_unchanged_job(case)
    if not verdict.params:
        return replace(verdict, cautions=cautions)
    qualities = evidence.qualities(case)
    return replace(
        verdict,
        projected=evidence.projection(case),
        coverage=evidence.coverage(case),
        qualities=qualities,
        guards=evidence.guard_results(case),
        cautions=[*evidence.cautions(case, verdict.speedup, qualities), *cautions],
    )


def _judge(case: Comparison) -> Verdict:
    assert case.winner is not None
    unconfirmed = Verdict("unconfirmed", case.baseline, case.best, case.winner.params)
    faults = faults_of(case.winners)
    if faults:
        return replace(
            unconfirmed,
            note=f"The winner failed when it was run again ({faults[0].reason}). {faults[0].message}".strip(),
        )
    if case.obstacle:
        return replace(unconfirmed, note=case.obstacle)
    gain = case.gain
    if gain is None:
        if not case.is_promising:
            return _no_gain(case, _why_not_promising(case))
        note = "The winner was not compared in fresh runs, so its lead may be luck."
        return replace(_with_figures(unconfirmed, case, None), note=note)

    name = case.finding(gain)
    if name == "no-gain":
        return _no_gain(case, "In fresh runs the best trial was no clear gain on the unchanged job.")
    margin = min(case.margin(gain), 100.0)  # its exponential must stay finite
    verdict = _with_figures(unconfirmed, case, margin)
    if name == "unconfirmed":
        return replace(verdict, note="The fresh runs are too few or too noisy to show a gain of 2%.")
    for check in case.guard_checks:
        if not check.holds:
            return replace(
                verdict, note=f"The fresh runs do not show that it keeps '{check.guard.expression}'."
            )
    if long_run.needs_long_run(case):
        needed = format_duration(long_run.expected_seconds(case.winner))
        note = (
            f"The winner has not shown that it lasts. That takes one run of {needed}, "
            "for which --budget and --timeout-per-trial must leave room."
        )
        return replace(verdict, note=note)
    return replace(verdict, name="improved")


def _with_figures(verdict: Verdict, case: Comparison, margin: float | None) -> Verdict:
    """The speed-up, and the saving in a study of cost. A price is exact, so both have the same margin."""
    if not (case.is_ratio and case.unchanged_runs and case.tuned_runs):
        return verdict
    before, after = (fmean(map(case.time_loss, runs)) for runs in (case.unchanged_runs, case.tuned_runs))
    speedup = math.exp(before - after)
    interval = None if margin is None else (speedup * math.exp(-margin), speedup * math.exp(margin))
    verdict = replace(verdict, speedup=speedup, interval=interval)
    requested = case.tuned_runs[0].requested
    if case.plan.cheapest is None or requested is None:
        return verdict
    price = relative_price(case.plan.cheapest, requested)
    shares = (1 - price / interval[0], 1 - price / interval[1]) if interval else None
    return replace(verdict, saving=Saving(1 - price / speedup, shares, requested))


def _no_gain(case: Comparison, note: str) -> Verdict:
    seconds = [case.job_seconds(run) for run in case.unchanged_runs]
    whole = fmean(each or 0.0 for each in seconds) if case.is_ratio and seconds and all(seconds) else None
    return Verdict(
        "no-gain",
        case.baseline,
        case.baseline,
        speedup=1.0 if case.is_ratio else None,
        note=note,
        projected=Projection(whole, whole) if whole else None,
    )


def _nothing_cheaper(cheapest: Cheapest) -> str:
    limit = 100 * cheapest.max_slowdown
    return f"No trial was both 2% cheaper than the unchanged job and at most {limit:g}% slower."


def _why_not_promising(case: Comparison) -> str:
    projected = evidence.projection(case)
    sides = (case.best, case.baseline)
    best, baseline = (
        case.objective.loss(math.log(each.value)) if each and case.is_ratio else 0.0 for each in sides
    )
    if case.plan.guards and any(run.reason == "guard" for run in rejudged(case.plan, case.history)):
        return "No trial was a gain of 2% and kept the guards."
    if case.plan.cheapest:
        return _nothing_cheaper(case.plan.cheapest)
    if projected and baseline - best > NOTABLE_SLOWDOWN:
        after, before = format_duration(projected.best_seconds), format_duration(projected.baseline_seconds)
        return f"The best trial trains faster, but with its start-up a run takes {after}, against {before}."
    return "No trial was 2% better than the unchanged job."


def _without_winner(case: Comparison, *, has_fallen: bool) -> Verdict:
    plan, history = case.plan, case.history
    if has_fallen:
        return _no_gain(case, "No trial's gain lasted" + (" and kept the guards." if plan.guards else "."))
    searched = [record for record in rejudged(plan, history) if record.role == "search"]
    reasons = {record.reason for record in searched}
    is_spent = "budget" in reasons or sum(record.seconds for record in history) >= (plan.budget or math.inf)
    if is_spent and reasons <= BLAMELESS:
        note = "The budget ran out before any other point was measured."
        return Verdict("unconfirmed", case.baseline, case.baseline, note=note)
    if searched and not any(record.ran_like(case.whole.reference) for record in searched):
        note = "No search trial ran on the same hardware as the unchanged job."
        return Verdict("unconfirmed", case.baseline, case.baseline, note=note)
    if plan.guards and "guard" in reasons:
        return _no_gain(case, "No trial was a gain and kept the guards.")
    if plan.cheapest and reasons & {"slower", "guard"}:
        return _no_gain(case, _nothing_cheaper(plan.cheapest))
    if "slower" in reasons:
        loss, baseline = case.objective.loss, case.baseline
        estimates = [loss(record.estimate) for record in searched if record.estimate and record.window]
        if baseline and estimates and min(estimates) < loss(baseline.value):
            return _no_gain(
                case, "The best trial trains faster, but its start-up takes more than that saves."
            )
        note = "No trial was faster than the unchanged job."
        if case.objective.reduce == "steady":
            note += " If a setting gains speed only after a while, try again with --min-window."
        return _no_gain(case, note)
    return _no_gain(case, "No search trial gave a value." if searched else "No other point was tried.")


def confirmation_reserve(plan: Plan, history: History) -> float:
    """The seconds of the budget that confirming the best trial so far is likely to take."""
    if not plan.baseline or not plan.confirm or plan.objective is None:
        return 0.0
    complete = [record for record in history if record.value is not None]
    unchanged = [r.last_attempt_seconds for r in complete if r.is_unchanged_job]
    if not unchanged:
        return 0.0
    loss = plan.objective.loss
    best = min(complete, key=lambda record: loss(at_price(plan, record, record.value or 0.0)))
    case = Comparison(plan, history, best)
    earlier = [run for run in case.earlier if run.value is not None] or [best]
    lead = fmean(map(case.loss, earlier)) - case.loss(best)
    # One pair shows an obvious gain. It is also all that is held back until there is a gain to confirm.
    pairs = 1 if best.role != "search" or lead < case.least_gain or (case.is_ratio and lead > 0.7) else 2
    seconds = min(pairs, plan.confirm) * (median(unchanged) + best.last_attempt_seconds)
    longer = long_run.expected_seconds(best) - best.last_attempt_seconds
    if long_run.needs_long_run(case) and 1.1 * (seconds + longer) < (plan.budget or math.inf):
        seconds += max(longer, 0.0)
    # A run that the budget cuts off just before its end is wasted, so leave a tenth to spare.
    return 1.1 * seconds
