"""Which fresh runs confirm a winner, and what they show."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean, geometric_mean, median
from typing import Literal

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, CUT_OFF, Estimate, TrialRecord, Verdict, VerdictName
from kubectl_zentune.study.confirmation.significance import Gain, compare

LEAST_GAIN = 0.02
# The runs are looked at after each pair. These one-sided risks add up to 3%, inside the promised 5%.
EARLY_RISK = 0.01  # shared by all the looks but the last
LAST_RISK = 0.02
COLD = 0.2  # a first baseline this much slower than fresh ones is put down to cold caches
NOTABLE_GAIN = 0.1  # too large to call no gain, however noisy the runs

_PASSING_FAULTS = BLAMELESS | {"crashed", "nccl"}


def _values(records: Sequence[TrialRecord]) -> list[float]:
    return [record.value for record in records if record.value is not None]


def _faults(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [r for r in records if r.state != "running" and r.value is None and r.reason not in BLAMELESS]


class _Case:
    """The runs that bear on one winner."""

    def __init__(self, plan: Plan, history: Sequence[TrialRecord], winner: TrialRecord | None) -> None:
        assert plan.objective is not None
        self.plan, self.objective, self.winner = plan, plan.objective, winner
        self.winners: list[TrialRecord] = []
        self.baselines: list[TrialRecord] = []  # those that alternate with `winners`
        self.earlier: list[TrialRecord] = []  # the first baseline, and those run beside another winner
        beside_winner = False
        for record in history:
            if record.role == "search" or record.reason in CUT_OFF:
                continue
            if record.repeats is not None:
                beside_winner = winner is not None and record.repeats == winner.number
                self.winners += [record] * beside_winner
            else:
                (self.baselines if beside_winner else self.earlier).append(record)
        self.runs = [*self.earlier, *self.baselines, *self.winners, *([winner] if winner else [])]
        self.is_ratio = self.objective.is_speed and all(value > 0 for value in _values(self.runs))
        self.least_gain = math.log1p(LEAST_GAIN) if self.is_ratio else LEAST_GAIN
        unchanged = _values(self.baselines) or _values(self.earlier)
        self.baseline = self.estimate(unchanged)
        self.best = self.estimate(_values(self.winners) or _values([winner] if winner else []))
        self._scale = abs(fmean(unchanged or [0])) or max(map(abs, _values(self.runs)), default=0) or 1

    def estimate(self, values: list[float]) -> Estimate | None:
        if not values:
            return None
        mean = geometric_mean if self.is_ratio else fmean
        return Estimate(values[0] if len(set(values)) == 1 else mean(values), len(values))

    def loss(self, value: float) -> float:
        return self.objective.loss(math.log(value) if self.is_ratio else value / self._scale)

    @property
    def is_promising(self) -> bool:
        """Whether the search saw a gain at all. Luck and cold caches both flatter the winner."""
        if not (earlier := _values(self.earlier)) or self.winner is None or self.winner.value is None:
            return True
        return fmean(map(self.loss, earlier)) - self.loss(self.winner.value) >= self.least_gain

    @property
    def obstacle(self) -> str:
        """Why no number of fresh runs could show a gain."""
        if not self.plan.baseline:
            return "The unchanged job was not run, so there is nothing to compare with."
        if any(record.resumed for record in self.runs):
            return "A run resumed from a checkpoint, so the runs did not do the same work."
        faults = _faults([*self.earlier, *self.baselines])
        if self.baseline is None and faults and (len(faults) > 1 or faults[0].reason not in _PASSING_FAULTS):
            return f"The unchanged job failed ({faults[-1].reason}), so there is nothing to compare with."
        return ""

    def gain(self) -> Gain | None:
        baseline, winner, earlier = (
            [self.loss(value) for value in _values(runs)]
            for runs in (self.baselines, self.winners, self.earlier)
        )
        if not baseline or not winner:
            return None
        if self.is_ratio and earlier and earlier[0] - max(baseline) > COLD:
            del earlier[0]
        errors = [r.error or 0.0 for r in self.baselines + self.winners if r.value is not None]
        least_noise = fmean(errors) if self.is_ratio else 0.0
        if len(winner) == 1 and winner[0] < baseline[0] and self.winner and self.winner.value is not None:
            # The run that won is no evidence of a gain, but a repeat that differs from it shows noise.
            least_noise = max(least_noise, abs(winner[0] - self.loss(self.winner.value)) / 2)
        return compare(baseline, winner, earlier, least_noise, self.is_ratio)

    @property
    def pairs(self) -> int:
        return min(len(self.winners), len(self.baselines))

    def margin(self, gain: Gain) -> float:
        is_last = self.pairs >= self.plan.confirm and not gain.is_assumed
        return gain.margin(LAST_RISK if is_last else EARLY_RISK / max(2, self.plan.confirm - 1))

    def finding(self, gain: Gain) -> VerdictName:
        if gain.size - self.margin(gain) >= self.least_gain:
            return "improved"
        if self.pairs >= self.plan.confirm:
            plausible = gain.size >= max(self.least_gain, min(gain.margin(0.1), NOTABLE_GAIN))
        else:
            plausible = gain.size + gain.margin(0.2) >= self.least_gain and (self.pairs < 2 or gain.size > 0)
        return "unconfirmed" if plausible else "no-gain"


def next_confirmation(
    plan: Plan, history: Sequence[TrialRecord], winner: TrialRecord
) -> Literal["winner", "baseline"] | None:
    case = _Case(plan, history, winner)
    if case.obstacle or _faults(case.winners) or not (case.winners or case.is_promising):
        return None
    if len(case.winners) > len(case.baselines):
        return "baseline" if len(case.baselines) < plan.confirm else None
    gain = case.gain()
    is_open = gain is None or case.finding(gain) == "unconfirmed"
    return "winner" if is_open and len(case.winners) < plan.confirm else None


def judge(plan: Plan, history: Sequence[TrialRecord], winner: TrialRecord | None) -> Verdict:
    if plan.objective is None or not _values(history):
        is_cut_off = any(record.reason == "budget" for record in history)
        return Verdict("failed", note="The budget ran out before any did." if is_cut_off else "")
    case = _Case(plan, history, winner)
    if winner is None:
        if _budget_left_nothing_tried(plan, history):
            note = "The budget ran out before any other point was measured."
            return Verdict("unconfirmed", case.baseline, case.baseline, note=note)
        return _no_gain(case, _why_no_winner(case, history))
    if faults := _faults(case.winners):
        note = f"The winner failed when it was run again ({faults[0].reason})."
        return Verdict("unconfirmed", case.baseline, case.best, winner.params, note=note)
    if case.obstacle:
        return Verdict("unconfirmed", case.baseline, case.best, winner.params, note=case.obstacle)
    if (gain := case.gain()) is None:
        if not case.is_promising:
            return _no_gain(case, "No trial was 2% better than the unchanged job.")
        note = "The winner was not compared in fresh runs, so its lead may be luck."
        return Verdict("unconfirmed", case.baseline, case.best, winner.params, _speedup(case), note=note)

    name = case.finding(gain)
    if name == "no-gain":
        return _no_gain(case, "In fresh runs the best trial was no clear gain on the unchanged job.")
    margin = min(case.margin(gain), 100.0)  # its exponential must stay finite
    interval = (math.exp(gain.size - margin), math.exp(gain.size + margin)) if case.is_ratio else None
    note = "" if name == "improved" else "The fresh runs are too few or too noisy to show a gain of 2%."
    return Verdict(name, case.baseline, case.best, winner.params, _speedup(case), interval, note)


def _speedup(case: _Case) -> float | None:
    if not case.is_ratio or case.baseline is None or case.best is None:
        return None
    return math.exp(case.loss(case.baseline.value) - case.loss(case.best.value))


def _no_gain(case: _Case, note: str) -> Verdict:
    return Verdict("no-gain", case.baseline, case.baseline, {}, 1.0 if case.is_ratio else None, note=note)


def _budget_left_nothing_tried(plan: Plan, history: Sequence[TrialRecord]) -> bool:
    reasons = {record.reason for record in history if record.role == "search"}
    is_spent = "budget" in reasons or sum(record.seconds for record in history) >= (plan.budget or math.inf)
    return is_spent and reasons <= BLAMELESS


def _why_no_winner(case: _Case, history: Sequence[TrialRecord]) -> str:
    searched = [record for record in history if record.role == "search"]
    if any(record.reason == "slower" for record in searched):
        doubt = " If a setting gains speed only after a while, try again with --min-window."
        return "No trial was faster than the unchanged job." + doubt * (case.objective.reduce == "steady")
    return "No search trial gave a value." if searched else "No other point was tried."


def confirmation_reserve(plan: Plan, history: Sequence[TrialRecord]) -> float:
    """The seconds of the budget that confirming the best trial so far is likely to take."""
    if not plan.baseline or not plan.confirm or plan.objective is None:
        return 0.0
    complete = [record for record in history if record.value is not None]
    unchanged = [r.last_attempt_seconds for r in complete if r.is_unchanged_job]
    if not unchanged:
        return 0.0
    loss = plan.objective.loss
    best = min(complete, key=lambda record: loss(record.value or 0.0))
    case = _Case(plan, history, best)
    value = best.value or 0.0
    lead = fmean(map(case.loss, _values(case.earlier) or [value])) - case.loss(value)
    # One pair shows an obvious gain. It is also all that is held back until there is a gain to confirm.
    pairs = 1 if best.role != "search" or lead < case.least_gain or (case.is_ratio and lead > 0.7) else 2
    # A run that the budget cuts off just before its end is wasted, so leave a tenth to spare.
    return 1.1 * min(pairs, plan.confirm) * (median(unchanged) + best.last_attempt_seconds)
