"""The runs that bear on one winner, and the gain that they show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, geometric_mean

import numpy as np

from kubectl_zentune.model.budget import NOTABLE
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Estimate, VerdictName
from kubectl_zentune.model.trial import BLAMELESS, CUT_OFF, TrialRecord
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.study.guards.checks import Check, check, guards_of
from kubectl_zentune.study.guards.rulings import Outcome, on_winner
from kubectl_zentune.study.guards.wording import why_broken
from kubectl_zentune.study.levers.credit import has_changed_shape
from kubectl_zentune.study.runs import Runs, departure
from kubectl_zentune.study.significance import ASSUMED_NOISE, LEAST_GAIN, USUAL_SPREAD, Gain, compare
from kubectl_zentune.study.soundness import less_work

# Where the test shows no gain, these tell `no-gain` from `unconfirmed`. They cannot make an `improved`.
FUTILITY_RISK = 0.2  # of giving up on a true gain before the last pair
PLAUSIBLE_RISK = 0.1  # after the last pair, a lead that is significant at this level is left open
NOTABLE_GAIN = 0.1  # and so is one of this size, however noisy the runs

PASSING_FAULTS = BLAMELESS | {"crashed", "nccl"}


def faults_of(records: Sequence[TrialRecord]) -> list[TrialRecord]:
    return [run for run in records if run.reason and run.reason not in BLAMELESS]


@dataclass(frozen=True)
class Fall:
    """A winner that did not last."""

    winner: TrialRecord
    reason: Reason
    message: str

    def describe(self, plan: Plan) -> str:
        looked = "cheaper" if plan.cheapest else "faster"
        return f"{plan.shown(self.winner.params)} looked {looked}, but {self.message}".strip()


class Comparison:
    def __init__(self, runs: Runs, winner: TrialRecord | None) -> None:
        self.runs, self.plan, self.objective, self.winner = runs, runs.plan, runs.objective, winner
        self.winners: list[TrialRecord] = []
        self.baselines: list[TrialRecord] = []  # those that alternate with `winners`
        self.earlier: list[TrialRecord] = []  # the first baseline, and those run beside another winner
        beside_winner = False
        for run in runs.trials:
            # A volume that stops a long run says nothing of its settings, and a resume may cure it.
            is_void = run.reason in CUT_OFF or (run.order.goal.is_long and run.reason == "read-only")
            if (run.is_candidate and not run.goes_on) or is_void:
                continue
            if run.is_unchanged_job:
                (self.baselines if beside_winner else self.earlier).append(run)
                continue
            beside_winner = winner is not None and run.order.repeats == winner.number
            if beside_winner:
                self.winners.append(run)
        self.ran_last = beside_winner  # else the unchanged job's next run would pair with another winner's
        self.pairs = min(len(self.winners), len(self.baselines))
        self.least_gain = math.log1p(LEAST_GAIN) if runs.is_ratio else LEAST_GAIN
        self.fresh_winners, self.fresh_baselines = runs.counted(self.winners), runs.counted(self.baselines)
        self._counted_earlier = runs.counted(self.earlier)
        self.faults = faults_of([run for run in self.winners if not runs.other_hardware(run)])
        self._searched = [winner] if winner and winner.state == "complete" else []
        self.unchanged_runs = self.fresh_baselines or self._counted_earlier
        self.tuned_runs = self.fresh_winners or ([winner] if winner else [])
        self.baseline, self.best = self._estimate(self.unchanged_runs), self._estimate(self.tuned_runs)
        # The runs that saw the most of the job, if that is enough.
        tuned, unchanged = self.fresh_winners + self._searched, self.fresh_baselines + self._counted_earlier
        self.long_winner = next((run for run in tuned if run.measured.has_lasted), None)
        self.long_baseline = next((run for run in unchanged if run.measured.lasting), None)

    def _estimate(self, side: Sequence[TrialRecord]) -> Estimate | None:
        values = [run.measured.value for run in side if run.measured.value is not None]
        if not values:
            return None
        mean = geometric_mean if self.runs.is_ratio else fmean
        return Estimate(values[0] if len(set(values)) == 1 else mean(values), len(values))

    def slowdown(self, run: TrialRecord) -> float:
        """By how much the job is slower than a short window shows. A short run takes that from a long one."""
        longest = self.long_baseline if run.is_unchanged_job else self.long_winner
        lasting = run.measured.lasting or departure(longest)
        if lasting is None:
            return 1.0
        # The unchanged job might have sped up too, had it been watched for as long.
        is_fair = run.is_unchanged_job or (self.long_baseline and self.long_baseline.measured.has_lasted)
        return lasting.slowdown if is_fair or not run.measured.cut_short else max(lasting.slowdown, 1.0)

    def time_loss(self, run: TrialRecord) -> float:
        return self.runs.time_loss(run, self.slowdown(run) if self.objective.is_steady_speed else 1.0)

    def _losses(self, side: Sequence[TrialRecord]) -> list[float]:
        """A difference of two is a share of the baseline's size, as one of logarithms is already."""
        scale = 1.0
        if not self.runs.is_ratio:
            scale = next((abs(each.value) for each in (self.baseline, self.best) if each and each.value), 1.0)
        return [self.time_loss(run) / scale + math.log(self.runs.price(run)) for run in side]

    @property
    def needs_long_run(self) -> bool:
        """A winner that ran to the job's end has shown all there is."""
        return self.objective.is_steady_speed and self.long_winner is None

    @property
    def may_run_long(self) -> bool:
        """One long run may be lost to the cluster or to a limit. After two, another would be too."""
        return sum(run.order.goal.is_long for run in self.winners) < 2

    @property
    def has_unchecked_end(self) -> bool:
        """Whether the winner ran to its end, and nothing says that the unchanged job ends there too."""
        if not self.long_winner or self.long_winner.measured.cut_short or not self.objective.is_steady_speed:
            return False
        timings = (each for run in self.runs.unchanged for each in run.measured.timings.values())
        return not any(each.total_steps for each in timings)

    @property
    def lead(self) -> float:
        """That the search saw. Luck and cold caches both flatter the winner, so it is no evidence."""
        earlier = self._counted_earlier
        if not earlier or self.winner is None:
            return math.inf
        # The node may have drifted, so it is held against the unchanged job at its own time.
        numbers = sorted(run.number for run in self.runs.trials if run.reason not in CUT_OFF)
        own, *others = np.searchsorted(numbers, [run.number for run in (self.winner, *earlier)])
        level = np.interp(own, others, self._losses(earlier))
        return float(level) - self._losses([self.winner])[0]

    @property
    def is_promising(self) -> bool:
        """Presets leave a lead within noise alone, since confirming it would take most of the study."""
        return self.lead >= (NOTABLE if self.plan.presets and self.runs.is_profiled else self.least_gain)

    @property
    def obstacle(self) -> str:
        """Why no number of fresh runs could show a gain."""
        unchanged = [*self.earlier, *self.baselines]
        if not self.plan.baseline:
            return "The unchanged job was not run, so there is nothing to compare with."
        if any(run.measured.resumed for run in (*unchanged, *self.winners, *self._searched)):
            return "A run resumed from a checkpoint, so the runs did not do the same work."
        faults = faults_of(unchanged)
        if self.baseline is None and faults and (len(faults) > 1 or faults[0].reason not in PASSING_FAULTS):
            return f"The unchanged job failed ({faults[-1].reason}), so there is nothing to compare with."
        counts_steps = self.objective.is_pace or meaning_of(self.objective.name).per_step
        is_unsized = self.winner and self.winner.measured.step_size is None
        times_steps = self.objective.kind == "run-time" and self.winner and self.winner.measured.timings
        if is_unsized and (times_steps or (self.objective.is_steady_speed and counts_steps)):
            return (
                "The winner's steps may hold less work, and nothing shows how much. "
                "Have the job print its samples a second, and tune on that."
            )
        return ""

    @cached_property
    def gain(self) -> Gain | None:
        if not (self.fresh_baselines and self.fresh_winners):
            return None
        baseline, earlier = self._losses(self.fresh_baselines), self._losses(self._counted_earlier)
        if not self.runs.is_ratio:
            return compare(baseline, self._losses(self.fresh_winners), earlier, None)
        if earlier and earlier[0] - max(baseline) > USUAL_SPREAD:
            del earlier[0]  # the first run met cold caches, so it is no repeat of the others
        own_error = fmean(run.measured.error or 0.0 for run in (*self.fresh_baselines, *self.fresh_winners))
        return compare(baseline, self._losses(self.fresh_winners), earlier, own_error)

    @cached_property
    def finding(self) -> VerdictName:
        gain = self.gain
        if gain is None:
            return "unconfirmed"
        if gain.size - gain.margin_at(self.pairs, self.plan.confirm) >= self.least_gain:
            return "unconfirmed" if self._assumes_too_little else "improved"
        if self.pairs >= self.plan.confirm:
            is_open = gain.size >= max(self.least_gain, min(gain.margin(PLAUSIBLE_RISK), NOTABLE_GAIN))
        else:
            is_open = gain.size + gain.margin(FUTILITY_RISK) >= self.least_gain
            is_open &= self.pairs < 2 or gain.size > 0
        is_open = is_open or self._may_hide_a_gain(gain) or self._may_slow_down_too
        return "unconfirmed" if is_open else "no-gain"

    @property
    def _may_slow_down_too(self) -> bool:
        """Whether the budget ended the unchanged job's long run before the place where the winner slowed."""
        base = self.long_baseline.measured if self.long_baseline else None
        if not (base and base.lasting and departure(self.long_winner)):
            return False
        return not base.lasting.is_enough and self.runs.left < base.seconds

    def _may_hide_a_gain(self, gain: Gain) -> bool:
        """On a node that drifts, it takes two pairs that ran alike to show that there is none."""
        if not self.runs.drift():
            return False
        is_steady = len(self.fresh_baselines) > 1 and not self.runs.drift(self.fresh_baselines[-2:])
        return not is_steady and (gain.is_assumed or gain.size + gain.margin(FUTILITY_RISK) >= NOTABLE_GAIN)

    @property
    def _assumes_too_little(self) -> bool:
        """Whether the test rests on one pair, while other runs show more noise than it assumes."""
        if not self.runs.is_ratio or min(len(self.fresh_winners), len(self.fresh_baselines)) > 1:
            return False
        sides = (self._counted_earlier + self.fresh_baselines, self._searched + self.fresh_winners)
        return any(max(losses) - min(losses) > USUAL_SPREAD for losses in map(self._losses, sides))

    @property
    def may_be_two_kinds_of_node(self) -> bool:
        """Whether every other trial ran just like the winner or just like the unchanged job.

        A knob seldom does that, but a neighbour that is there in some runs and not in others does.
        """
        if self.plan.cheapest or not (self.runs.is_ratio and self.winner and self.baseline and self.best):
            return False
        if self.runs.reference and has_changed_shape(self.runs.reference, self.winner):
            return False
        if self.winner.goes_on and self.pairs == 1:
            return True  # the node may have chosen it, and one pair has no other run of it
        others = [run for run in self.runs.having("search") if run.number != self.winner.number]
        values = [run.ranked_value for run in others if run.ranked_value]
        levels = (self.baseline.value, self.best.value)
        gaps = [min(abs(math.log(value / level)) for level in levels) for value in values]
        return bool(gaps) and max(gaps) < ASSUMED_NOISE

    @cached_property
    def guard_checks(self) -> list[Check]:
        """By the winner's fresh runs. Later runs beside another winner do not undo what these decided."""
        if self.winner is None or not guards_of(self.runs):
            return []
        last = max((run.number for run in (*self.winners, *self.baselines)), default=math.inf)
        then = Runs(self.plan, [run for run in self.runs.trials if run.number <= last])
        earlier = self._searched if self.fresh_winners else []
        return [check(then, guard, self.tuned_runs, earlier, self.time_loss) for guard in guards_of(then)]

    def guards_that_are(self, outcome: Outcome) -> list[Check]:
        is_last = self.pairs >= self.plan.confirm
        return [each for each in self.guard_checks if on_winner(each, is_last_look=is_last) == outcome]

    @property
    def fall(self) -> Fall | None:
        winner, longest = self.winner, self.long_winner
        assert winner is not None
        for run in self.faults:
            assert run.reason
            when = "when it was run again"
            if run.order.goal.is_long:
                when = f"after {format_duration(run.measured.seconds)} of a longer run"
            return Fall(winner, run.reason, f"failed ({run.reason}) {when}. {run.message}")
        for broken in self.guards_that_are("broken") if self.fresh_winners else ():
            return Fall(winner, "guard", f"failed (guard) in fresh runs. {why_broken(broken)}")
        if longest and self.long_baseline and not longest.measured.cut_short:
            failure = less_work(self.plan, longest, self.long_baseline)
            if failure:
                return Fall(winner, failure.reason, f"ended early. {failure.message}")
        lasting = departure(longest)
        if lasting and lasting.slowdown > 1 and self.finding == "no-gain":
            kept = f"kept up only {1 / lasting.slowdown:.0%} of its first pace"
            return Fall(winner, "slower", f"{kept}, and is no gain over a whole run.")
        if self.finding == "no-gain" and self.runs.drifted_in_search:
            return Fall(winner, "slower", "was no gain in fresh runs, and the node's speed had changed.")
        return None
