"""The runs that bear on one winner, and the gain that they show."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, geometric_mean

from kubectl_zentune.measurement.soundness import less_work
from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, CUT_OFF, Estimate, TrialRecord, VerdictName
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.model.work import NOTABLE_SLOWDOWN
from kubectl_zentune.study.confirmation.significance import ASSUMED_NOISE, Gain, compare
from kubectl_zentune.study.confirmation.whole_job import WholeJob
from kubectl_zentune.study.guards.checks import Check, Checker, guards_of
from kubectl_zentune.study.guards.rulings import Ruling, on_winner
from kubectl_zentune.study.guards.wording import why_broken

LEAST_GAIN = 0.02
# The runs are looked at after each pair. These one-sided risks add up to 3%, inside the promised 5%.
EARLY_RISK = 0.01  # shared by all the looks but the last
LAST_RISK = 0.02
COLD = 0.2  # a first baseline this much slower than fresh ones is put down to cold caches
NOTABLE_GAIN = 0.1  # too large to call no gain, however noisy the runs
USUAL_SPREAD = 2 * math.sqrt(2) * ASSUMED_NOISE  # two runs of one job differ by less, 19 times in 20
LEAST_TIMED_RUN = 10.0  # seconds; a shorter run's time is mostly its start-up's noise

PASSING_FAULTS = BLAMELESS | {"crashed", "nccl"}


def values_of(records: Sequence[TrialRecord]) -> list[float]:
    return [record.value for record in records if record.value is not None]


def faults_of(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [r for r in records if r.state != "running" and r.value is None and r.reason not in BLAMELESS]


@dataclass(frozen=True)
class Fall:
    """A winner that did not last."""

    winner: TrialRecord
    reason: Reason
    message: str


class Comparison:
    def __init__(self, plan: Plan, history: Sequence[TrialRecord], winner: TrialRecord | None) -> None:
        assert plan.objective is not None
        self.plan, self.objective, self.history, self.winner = plan, plan.objective, history, winner
        self.whole = WholeJob(plan.objective, history)
        self.winners: list[TrialRecord] = []
        self.baselines: list[TrialRecord] = []  # those that alternate with `winners`
        self.earlier: list[TrialRecord] = []  # the first baseline, and those run beside another winner
        beside_winner = False
        for record in history:
            # A volume that stops a long run says nothing of its settings, and a resume may cure it.
            is_void = record.reason in CUT_OFF or (record.long_run and record.reason == "read-only")
            if record.role == "search" or is_void:
                continue
            if not record.ran_like(self.whole.reference):
                record = replace(record, state="failed", reason="evicted", value=None, lasting=None)
            if record.repeats is not None:
                beside_winner = winner is not None and record.repeats == winner.number
                if beside_winner:
                    self.winners.append(record)
            else:
                (self.baselines if beside_winner else self.earlier).append(record)
        self.runs = [*self.earlier, *self.baselines, *self.winners, *([winner] if winner else [])]
        self.is_ratio = self.objective.is_speed and all(value > 0 for value in values_of(self.runs))
        self.least_gain = math.log1p(LEAST_GAIN) if self.is_ratio else LEAST_GAIN
        self.unchanged_runs = _valued(self.baselines) or _valued(self.earlier)
        self.tuned_runs = _valued(self.winners) or _valued([winner] if winner else [])
        unchanged = values_of(self.unchanged_runs)
        self.baseline = self._estimate(unchanged)
        self.best = self._estimate(values_of(self.tuned_runs))
        self._scale = abs(fmean(unchanged or [0])) or max(map(abs, values_of(self.runs)), default=0) or 1

    def _estimate(self, values: list[float]) -> Estimate | None:
        if not values:
            return None
        mean = geometric_mean if self.is_ratio else fmean
        return Estimate(values[0] if len(set(values)) == 1 else mean(values), len(values))

    # What one run counts for

    def loss(self, record: TrialRecord) -> float:
        """What the study minimises: in a study of cost, the logarithm of price times time."""
        return self.time_loss(record) + math.log(relative_price(self.plan.cheapest, record.requested))

    def time_loss(self, record: TrialRecord) -> float:
        """Less is better. For a speed, the logarithm of the whole job's time, or of what stands for it."""
        assert record.value is not None
        if not self.is_ratio:
            return self.objective.loss(record.value / self._scale)
        if self._by_whole_runs:
            return math.log(record.last_attempt_seconds)
        seconds = self.job_seconds(record) if self.objective.is_steady_speed else None
        if seconds:
            return math.log(seconds)
        return self.objective.loss(math.log(record.value)) + math.log(self._slowdown(record))

    def job_seconds(self, record: TrialRecord) -> float | None:
        if not self.objective.is_steady_speed:
            return None if record.cut_short else record.last_attempt_seconds
        return self.whole.seconds(record.value or 0.0, self.whole.lead_of(record), self._slowdown(record))

    @cached_property
    def _by_whole_runs(self) -> bool:
        """A printed run time may leave the start-up out, so the runs' own times decide."""
        objective, runs = self.objective, _valued(self.runs)
        if objective.kind != "run-time" or objective.is_duration or objective.source == "hook":
            return False
        is_long = any(run.is_unchanged_job and run.last_attempt_seconds >= LEAST_TIMED_RUN for run in runs)
        return is_long and all(run.last_attempt_seconds > 0 and not run.cut_short for run in runs)

    @cached_property
    def long_winner(self) -> TrialRecord | None:
        """The winner's run that saw the most of the job, if that is enough."""
        runs = [*_valued(self.winners), *_valued([self.winner] if self.winner else [])]
        return next((run for run in runs if run.has_lasted), None)

    @cached_property
    def long_baseline(self) -> TrialRecord | None:
        runs = _valued([*self.baselines, *self.earlier])
        return next((run for run in runs if run.lasting and (run.long_run or not run.cut_short)), None)

    @property
    def has_unchecked_end(self) -> bool:
        """Whether the winner ran to its end, and nothing says that the unchanged job ends there too."""
        longest, unchanged = self.long_winner, _valued([*self.earlier, *self.baselines])
        if longest is None or longest.cut_short or not self.objective.is_steady_speed:
            return False
        return not any(timing.total_steps for run in unchanged for timing in run.timings.values())

    def _slowdown(self, record: TrialRecord) -> float:
        """By how much the job is slower than a short window shows. A short run takes that from a long one."""
        longest = self.long_baseline if record.is_unchanged_job else self.long_winner
        if record.lasting:
            slowdown = record.lasting.slowdown
        elif longest and longest.lasting and departs(longest):
            slowdown = longest.lasting.slowdown
        else:
            return 1.0
        # The unchanged job might have sped up too, had it been watched for as long.
        is_fair = record.is_unchanged_job or (self.long_baseline and self.long_baseline.has_lasted)
        return slowdown if is_fair or not record.cut_short else max(slowdown, 1.0)

    # What they show together

    @property
    def is_promising(self) -> bool:
        """Whether the search saw a gain at all. Luck and cold caches both flatter the winner."""
        earlier = _valued(self.earlier)
        if not earlier or self.winner is None or self.winner.value is None:
            return True
        if self.winner.reason == "slower" and not self.objective.is_steady_speed:
            priced = self.winner.value * relative_price(self.plan.cheapest, self.winner.requested)
            return self.objective.loss(fmean(values_of(earlier)) - priced) > 0
        return fmean(map(self.loss, earlier)) - self.loss(self.winner) >= self.least_gain

    @property
    def obstacle(self) -> str:
        """Why no number of fresh runs could show a gain."""
        if not self.plan.baseline:
            return "The unchanged job was not run, so there is nothing to compare with."
        if any(record.resumed for record in self.runs):
            return "A run resumed from a checkpoint, so the runs did not do the same work."
        faults = faults_of([*self.earlier, *self.baselines])
        if self.baseline is None and faults and (len(faults) > 1 or faults[0].reason not in PASSING_FAULTS):
            return f"The unchanged job failed ({faults[-1].reason}), so there is nothing to compare with."
        counts_steps = self.objective.is_pace or meaning_of(self.objective.name).per_step
        if self.winner and self.winner.step_size is None and self.objective.is_steady_speed and counts_steps:
            return (
                "The winner's steps may hold less work, and nothing shows how much. "
                "Have the job print its samples a second, and tune on that."
            )
        return ""

    @cached_property
    def gain(self) -> Gain | None:
        baseline, winner, earlier = (
            [self.loss(run) for run in _valued(runs)] for runs in (self.baselines, self.winners, self.earlier)
        )
        if not baseline or not winner:
            return None
        if self.is_ratio and earlier and earlier[0] - max(baseline) > COLD:
            del earlier[0]
        errors = [run.error or 0.0 for run in _valued([*self.baselines, *self.winners])]
        least_noise = fmean(errors) if self.is_ratio else 0.0
        if len(winner) == 1 and winner[0] < baseline[0] and self.winner and self.winner.state == "complete":
            # The run that won is no evidence of a gain, but a repeat that differs from it shows noise.
            least_noise = max(least_noise, abs(winner[0] - self.loss(self.winner)) / 2)
        gain = compare(baseline, winner, earlier, least_noise, self.is_ratio)
        # The short runs of a side all borrow one slowdown, so its error does not average out.
        lent = [run.error or 0.0 for run in (self.long_winner, self.long_baseline) if run and departs(run)]
        return replace(gain, error=math.hypot(gain.error, *lent))

    @property
    def pairs(self) -> int:
        return min(len(self.winners), len(self.baselines))

    @property
    def is_noisy(self) -> bool:
        """Whether runs with the same settings differ by more than the test of one pair assumes."""
        repeated = [self.winner] if self.winner and self.winner.state == "complete" else []
        sides = (_valued([*self.earlier, *self.baselines]), _valued([*repeated, *self.winners]))
        losses = [[self.loss(run) for run in side] for side in sides if side]
        return self.is_ratio and any(max(side) - min(side) > USUAL_SPREAD for side in losses)

    @property
    def may_be_two_kinds_of_node(self) -> bool:
        """Whether every other trial ran just like the winner or just like the unchanged job.

        A knob seldom does that, but a neighbour that is there in some runs and not in others does.
        """
        if self.plan.cheapest or not (self.is_ratio and self.winner and self.baseline and self.best):
            return False
        others = [run for run in self.history if run.role == "search" and run.number != self.winner.number]
        values = [value for run in others if (value := run.value or run.estimate) and value > 0]
        levels = (self.baseline.value, self.best.value)
        gaps = [min(abs(math.log(value / level)) for level in levels) for value in values]
        return bool(gaps) and max(gaps) < ASSUMED_NOISE

    def margin(self, gain: Gain) -> float:
        is_last = self.pairs >= self.plan.confirm and not gain.is_assumed
        return gain.margin(LAST_RISK if is_last else EARLY_RISK / max(2, self.plan.confirm - 1))

    def finding(self, gain: Gain) -> VerdictName:
        if gain.size - self.margin(gain) >= self.least_gain:
            is_one_pair = min(len(_valued(self.winners)), len(_valued(self.baselines))) < 2
            return "unconfirmed" if is_one_pair and self.is_noisy else "improved"
        if self.pairs >= self.plan.confirm:
            plausible = gain.size >= max(self.least_gain, min(gain.margin(0.1), NOTABLE_GAIN))
        else:
            plausible = gain.size + gain.margin(0.2) >= self.least_gain and (self.pairs < 2 or gain.size > 0)
        return "unconfirmed" if plausible else "no-gain"

    @cached_property
    def guard_checks(self) -> list[Check]:
        """By the winner's fresh runs. Later runs beside another winner do not undo what these decided."""
        if self.winner is None or not guards_of(self.plan):
            return []
        last = max((run.number for run in (*self.winners, *self.baselines)), default=math.inf)
        history = [run for run in self.history if run.number <= last]
        checker = Checker(self.plan, history, lambda run: math.exp(self.time_loss(run)))
        earlier = [self.winner] if _valued(self.winners) and self.winner.state == "complete" else []
        return [checker.check(guard, self.tuned_runs, earlier) for guard in guards_of(self.plan)]

    def guards_that_are(self, ruling: Ruling) -> list[Check]:
        is_last = self.pairs >= self.plan.confirm
        return [check for check in self.guard_checks if on_winner(check, is_last_look=is_last) == ruling]

    @property
    def fall(self) -> Fall | None:
        if self.winner is None:
            return None
        for run in faults_of(self.winners):
            assert run.reason
            when = "when it was run again"
            if run.long_run:
                when = f"after {format_duration(run.last_attempt_seconds)} of a longer run"
            return Fall(self.winner, run.reason, f"failed ({run.reason}) {when}. {run.message}")
        for check in self.guards_that_are("broken") if _valued(self.winners) else ():
            return Fall(self.winner, "guard", f"failed (guard) in fresh runs. {why_broken(check)}")
        longest, gain = self.long_winner, self.gain
        has_only_knobs = set(self.winner.params) <= {knob.name for knob in self.plan.knobs}
        if longest and self.long_baseline and has_only_knobs and not longest.cut_short:
            failure = less_work(longest, self.long_baseline, self.objective)
            if failure:
                return Fall(self.winner, failure.reason, f"ended early. {failure.message}")
        if longest and longest.lasting and departs(longest) and gain and self.finding(gain) == "no-gain":
            slowdown = longest.lasting.slowdown
            if slowdown > 1:
                words = f"kept up only {1 / slowdown:.0%} of its first pace, and is no gain over a whole run."
                return Fall(self.winner, "slower", words)
        return None


def departs(run: TrialRecord) -> bool:
    """Whether a run's pace over its whole length differs from that in its window by more than noise."""
    if run.lasting is None:
        return False
    change = abs(math.log(run.lasting.slowdown))
    return change > max(NOTABLE_SLOWDOWN, 2 * (run.error or 0.0)) and change * run.lasting.seconds > 1.0


def _valued(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [record for record in records if record.value is not None]
