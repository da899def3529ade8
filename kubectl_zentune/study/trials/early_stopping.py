"""When a running search trial is clearly slower than the best so far."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.study.confirmation.candidates import at_price, for_search
from kubectl_zentune.study.confirmation.whole_job import WholeJob

MARGIN = 0.15  # of the best run time; several times the usual noise between runs
JITTER = 2.0  # seconds by which start-up, and the news of an exit, may be late
START_UP_JITTER = 0.25  # of the time that a printed run time leaves out


@dataclass(frozen=True)
class Cutoffs:
    """What a search trial must beat to be left running."""

    whole: WholeJob | None = None
    incumbent: float | None = None
    runtime_cap: float | None = None
    plan: Plan | None = None  # of a study of cost, where those two are for the unchanged job's price
    too_slow: float = math.inf  # the run time that is clearly past its limit on the slowdown

    @classmethod
    def of(cls, plan: Plan, history: Sequence[TrialRecord]) -> Cutoffs:
        if not (plan.objective and plan.early_stop and plan.objective.source != "hook"):
            return cls()
        seen = for_search(plan, history)
        whole, level = WholeJob(plan.objective, history), incumbent(plan, seen)
        if plan.cheapest is None:
            return cls(whole, level, runtime_cap(plan, seen))
        standing = [run for run, as_seen in zip(history, seen, strict=True) if as_seen.value]
        caps = [
            (runtime_cap(plan, [run]) or math.inf) * relative_price(plan.cheapest, run.requested)
            for run in standing
        ]
        unchanged = runtime_cap(plan, [run for run in standing if run.is_unchanged_job]) or math.inf
        return cls(whole, level, min(caps, default=None), plan, unchanged * (1 + plan.cheapest.max_slowdown))

    def level_for(self, record: TrialRecord) -> float | None:
        """A cheaper trial may be slower, and a dearer one has to be faster."""
        if self.plan is None or self.incumbent is None:
            return self.incumbent
        return self.incumbent / at_price(self.plan, record, 1.0)

    def most_seconds(self, record: TrialRecord) -> float:
        if record.role != "search" or not self.runtime_cap:
            return math.inf
        price = relative_price(self.plan.cheapest if self.plan else None, record.requested)
        return min(self.runtime_cap / price, self.too_slow)


def _rivals(plan: Plan, history: Sequence[TrialRecord]) -> list[tuple[float, TrialRecord]]:
    """The values that a trial may be held against, with their runs."""
    if not plan.early_stop or plan.objective is None or not plan.objective.is_speed:
        return []
    return [(r.value, r) for r in history if r.value is not None and r.value > 0 and not r.resumed]


def incumbent(plan: Plan, history: Sequence[TrialRecord]) -> float | None:
    """The steady level to beat."""
    if plan.objective is None or plan.objective.reduce != "steady":
        return None
    return min((value for value, _ in _rivals(plan, history)), key=plan.objective.loss, default=None)


def _full_runs(plan: Plan, history: Sequence[TrialRecord]) -> list[tuple[float, float]]:
    """(value, container seconds) of the runs of a run-time objective that went to their end."""
    if plan.objective is None or plan.objective.kind != "run-time" or plan.objective.reduce == "steady":
        return []
    runs = [(value, r.last_attempt_seconds) for value, r in _rivals(plan, history) if not r.cut_short]
    return [(value, seconds) for value, seconds in runs if seconds > 0]


def _seconds_per_unit(runs: list[tuple[float, float]]) -> float:
    """A printed time may be in minutes or milliseconds: the largest unit that fits inside every run."""
    most = min((seconds + JITTER) / value for value, seconds in runs)
    return next((unit for unit in (3600.0, 60.0, 1.0, 0.001) if unit <= most), most)


def runtime_cap(plan: Plan, history: Sequence[TrialRecord]) -> float | None:
    """The container seconds after which a trial can no longer come near the best run time."""
    if not (runs := _full_runs(plan, history)):
        return None
    unit = _seconds_per_unit(runs)
    best, best_seconds = min(runs)
    # What the printed time leaves out may depend on the knobs, so allow for the most that was seen.
    untimed = max(0.0, *(seconds - value * unit for value, seconds in runs))
    timed = min(best * unit, best_seconds)
    return timed * (1 + MARGIN) + untimed * (1 + START_UP_JITTER) + JITTER


def capped_estimate(plan: Plan, history: Sequence[TrialRecord], seconds: float) -> float:
    """The least value that a trial stopped after `seconds` would have had."""
    if not (runs := _full_runs(plan, history)):
        return seconds
    best, best_seconds = min(runs)
    return best + max(0.0, seconds - best_seconds) / _seconds_per_unit(runs)
