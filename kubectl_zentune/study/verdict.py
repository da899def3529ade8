"""The verdict that a study's runs give."""

import math
from dataclasses import replace
from statistics import fmean

from kubectl_zentune.model.cost import Saving
from kubectl_zentune.model.result import Caution, Projection, Verdict
from kubectl_zentune.model.trial import BLAMELESS, TrialRecord
from kubectl_zentune.model.units import format_duration, format_number
from kubectl_zentune.study import goals, sameness
from kubectl_zentune.study.confirmation import evidence
from kubectl_zentune.study.confirmation.comparison import PASSING_FAULTS, Comparison
from kubectl_zentune.study.guided import Guide
from kubectl_zentune.study.ranking import Ranking

_WIDEST_MARGIN = 100.0  # its exponential must stay finite


def verdict_of(runs: Ranking) -> Verdict:
    return judge(runs, runs.choice()[0])


def verdict_so_far(runs: Ranking) -> Verdict:
    """Of a study with work left, which may still find a gain."""
    verdict = verdict_of(runs)
    if verdict.name == "failed" and all(run.state != "failed" for run in runs.trials):
        return Verdict("unconfirmed", note="No trial has ended yet.")
    if verdict.name != "no-gain":
        return verdict
    return Verdict("unconfirmed", verdict.baseline, verdict.best, note="No trial has been better so far.")


def judge(runs: Ranking, winner: TrialRecord | None) -> Verdict:
    if runs.reference is None:
        if any(run.reason == "guard" for run in runs.having("search")):
            return Verdict("failed", note="None kept the guards.")
        is_cut_off = any(run.reason == "budget" for run in runs.trials)
        return Verdict("failed", note="The budget ran out before any did." if is_cut_off else "")
    falls = list(runs.falls.values())
    if winner is None and falls and falls[-1].reason in PASSING_FAULTS:
        winner = falls[-1].winner  # it may have been bad luck
    case = Comparison(runs, winner)
    verdict = _on_winner(runs, case, winner) if winner else _without_winner(runs, case)
    others = (fall for fall in falls if winner is None or fall.winner.number != winner.number)
    cautions = [Caution("fell", fall.describe(runs.plan)) for fall in others]
    cautions += [*sameness.on_dropped(runs), *evidence.on_the_study(runs)]
    if not verdict.params:
        return replace(verdict, cautions=cautions)
    qualities = evidence.qualities(case)
    return replace(
        verdict,
        projected=evidence.projection(case),
        coverage=evidence.coverage(case),
        same_training=evidence.same_training(case),
        qualities=qualities,
        guards=evidence.guard_results(case),
        cautions=[*evidence.on_the_winner(case, verdict.speedup, qualities), *cautions],
    )


def _on_winner(runs: Ranking, case: Comparison, winner: TrialRecord) -> Verdict:
    verdict = Verdict("unconfirmed", case.baseline, case.best, winner.params)
    for run in case.faults:
        note = f"The winner failed when it was run again ({run.reason}). {run.message}"
        return replace(verdict, note=note.strip())
    if case.obstacle:
        return replace(verdict, note=case.obstacle)
    # A winner that slowed down in its long run may have met a slower node, which only a fresh pair can tell.
    if not (case.winners or case.is_promising):
        return _no_gain(case, _why_no_winner(runs))
    if case.finding == "no-gain":
        return _no_gain(case, "In fresh runs the best trial was no clear gain on the unchanged job.")
    verdict = _with_figures(verdict, case)
    if case.finding == "unconfirmed":
        note = "The fresh runs are too few or too noisy to show a gain of 2%."
        if case.gain is None:
            note = "The winner was not compared in fresh runs, so its lead may be luck."
        if (verdict.speedup or 1) < 1 and not runs.plan.cheapest:  # what measured slower is no winner
            verdict = Verdict("unconfirmed", case.baseline, case.baseline)
            note = "The best trial trails the unchanged job, but the runs are too few or too noisy to tell."
        if drift := runs.drift():
            note = f"{note} {_drifted(drift)}"
        return replace(verdict, note=note, lacks="runs" if case.pairs >= runs.plan.confirm else "budget")
    for each in case.guard_checks:
        if not each.holds:
            note = f"The fresh runs do not show that it keeps '{each.guard.expression}'."
            return replace(verdict, note=note, lacks=None if each.sides.gap else "budget")
    if case.needs_long_run:
        note = (
            "The winner has not shown that it lasts. That takes one run of "
            f"{format_duration(goals.long_seconds(winner))}, for which --budget and --timeout-per-trial must "
            "leave room."
        )
        return replace(verdict, note=note, lacks="long-run" if case.may_run_long else None)
    return replace(verdict, name="improved")


def _with_figures(verdict: Verdict, case: Comparison) -> Verdict:
    """The speed-up, and the saving in a study of cost. A price is exact, so both have the same margin."""
    if not (case.runs.is_ratio and case.unchanged_runs):
        return verdict
    before, after = (fmean(map(case.time_loss, side)) for side in (case.unchanged_runs, case.tuned_runs))
    speedup, interval = math.exp(before - after), None
    if case.gain:
        factor = math.exp(min(case.gain.margin_at(case.pairs, case.plan.confirm), _WIDEST_MARGIN))
        interval = (speedup / factor, speedup * factor)
    verdict = replace(verdict, speedup=speedup, interval=interval)
    requested, price = case.tuned_runs[0].order.requested, case.runs.price(case.tuned_runs[0])
    if case.plan.cheapest is None or requested is None:
        return verdict
    shares = (1 - price / interval[0], 1 - price / interval[1]) if interval else None
    return replace(verdict, saving=Saving(1 - price / speedup, shares, requested))


def _no_gain(case: Comparison, note: str) -> Verdict:
    projected = evidence.projection(case)
    return Verdict(
        "no-gain",
        case.baseline,
        case.baseline,
        speedup=1.0 if case.runs.is_ratio else None,
        note=note,
        projected=projected and Projection(projected.baseline_seconds, projected.baseline_seconds),
    )


def _without_winner(runs: Ranking, case: Comparison) -> Verdict:
    drift, searched = runs.drift(), runs.having("search")
    open_verdict = Verdict("unconfirmed", case.baseline, case.baseline)
    if drift and (runs.drifted_in_search or (runs.plan.cheapest and not runs.falls)):
        note = "So the search could not tell which settings are best. Tune on a quieter node."
        return replace(open_verdict, note=f"{_drifted(drift)} {note}")
    if runs.falls:
        guarded = " and kept the guards" if runs.plan.guards else ""
        return _no_gain(case, f"No trial's gain lasted{guarded}.")
    reasons = {run.reason for run in searched}
    if ("budget" in reasons or runs.left <= 0) and reasons <= BLAMELESS:
        note = "The budget ran out before any other point was measured."
        return replace(open_verdict, note=note, lacks="budget")
    if searched and all(map(runs.other_hardware, searched)):
        return replace(open_verdict, note="No search trial ran on the same hardware as the unchanged job.")
    return _no_gain(case, _why_no_winner(runs))


def _drifted(values: tuple[float, float]) -> str:
    return "The unchanged job itself gave anything from {} to {}.".format(*map(format_number, values))


def _why_no_winner(runs: Ranking) -> str:
    guide = Guide(runs) if runs.is_profiled else None
    if not (guide and guide.settles_all) or guide.moves:
        return _why_no_trial_won(runs)
    words = _why_no_trial_won(runs) if runs.having("search") else "No knob has anything notable to gain."
    return f"{words} {guide.why_finished()}"


def _why_no_trial_won(runs: Ranking) -> str:
    plan, objective, reference = runs.plan, runs.objective, runs.reference
    searched = [run for run in runs.judged if run.role == "search"]
    ranked = [run for run in searched if run.is_ranked]
    if any(run.reason == "changes-training" for run in searched):
        return "No trial was a gain of 2% and was seen to train the same."
    if not ranked:
        return "No search trial gave a value." if searched else "No other point was tried."
    if plan.guards and any(run.reason == "guard" for run in searched):
        return "No trial was a gain of 2% and kept the guards."
    if plan.cheapest:
        limit = 100 * plan.cheapest.max_slowdown
        return f"No trial was both 2% cheaper than the unchanged job and at most {limit:g}% slower."
    valued = [run for run in ranked if run.measured.value]
    if runs.training_seconds and valued and reference and reference.value:
        fastest = min(valued, key=lambda run: objective.loss(run.measured.value or 0.0))
        if objective.loss(math.log(reference.value / (fastest.measured.value or 1.0))) > evidence.NOTABLE:
            after, before = (format_duration(runs.job_seconds(run) or 0.0) for run in (fastest, reference))
            return (
                f"The best trial trains faster, but with its start-up a run takes {after}, against {before}."
            )
    how = "clearly" if plan.presets and runs.is_profiled else "2%"
    note = f"No trial was {how} better than the unchanged job."
    if objective.reduce == "steady" and all(run.reason == "slower" for run in ranked):
        note += " If a setting gains speed only after a while, try again with --min-window."
    return note
