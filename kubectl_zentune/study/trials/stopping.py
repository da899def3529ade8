"""Whether a running trial goes on: a pure function of the finished runs and of what this one has shown."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_zentune.measurement.steady.window import Look
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.trial import Ruling, TrialRecord
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.study import soundness
from kubectl_zentune.study.guards import reach, rulings
from kubectl_zentune.study.ranking import Ranking

MARGIN = 0.15  # of the best run time; several times the usual noise between runs
JITTER = 2.0  # seconds by which start-up, and the news of an exit, may be late
AFTER_CHECKPOINT = 2.0  # seconds, in which the probe reports the peak of memory
LONGEST_SILENCE = 900.0  # seconds with no step, beyond the baseline's whole run; compiling may take this long

COMPLETE = Ruling("complete")
INTERRUPTED = Ruling("stopped", "interrupted", "The study was stopped.")
OUT_OF_BUDGET = Ruling("stopped", "budget", "The budget ran out.")


@dataclass(frozen=True)
class Moment:
    """What is known of a running trial besides its record. Times are seconds of its run."""

    at: float
    ending: Ruling | None = None  # from outside: its exit, a fault that the probe shows, the user, the budget
    look: Look | None = None  # at its speed; it stays the same once that is known
    window_steps: float = 0.0  # the steps that this took
    first_step_at: float = 0.0
    last_step_at: float = 0.0
    saved_at: float = math.inf  # its first checkpoint

    @property
    def knows_speed(self) -> bool:
        return self.look is not None and self.look.is_known


def decide(runs: Ranking, record: TrialRecord, now: Moment) -> Ruling | None:
    """None if it goes on. `record` has what was measured so far."""
    if now.ending:  # a save that fails takes nothing from a speed that is known
        return COMPLETE if now.knows_speed and now.ending.reason == "read-only" else now.ending
    if now.knows_speed and _has_met_goal(runs, record, now):
        return COMPLETE
    if record.is_candidate:
        if _is_slower(runs, record, now):
            return Ruling("stopped", "slower", _why_slower(runs, record))
        if now.knows_speed and rulings.has_broken_early(runs, record):
            return COMPLETE
    due, ruling = deadline(runs, record, now)
    if now.at < due:
        return None
    return COMPLETE if now.knows_speed else ruling


def deadline(runs: Ranking, record: TrialRecord, now: Moment) -> tuple[float, Ruling]:
    """When it ends if nothing more is heard of it, and how if its speed is still unknown."""
    return min(_limits(runs, record, now), key=lambda limit: limit[0])


def _limits(runs: Ranking, record: TrialRecord, now: Moment) -> Iterator[tuple[float, Ruling]]:
    plan, most, reference = runs.plan, record.order.goal.most_seconds, runs.reference
    words = f"Still running after {format_duration(plan.timeout_per_trial)}, the limit for a trial."
    yield plan.timeout_per_trial, Ruling("failed", "timeout", words)
    if most is not None and now.knows_speed and not reach.awaited(runs, record, now.window_steps):
        yield now.first_step_at + most, COMPLETE
    if not record.is_candidate or reference is None:
        return
    if runs.objective.is_pace:
        words = f"After {format_duration(now.at)}, neither the probe nor the log shows it taking any steps."
        failure = soundness.stopped_learning(record, reference) or Failure("no-metric", words)
        yield now.last_step_at + LONGEST_SILENCE + 2 * reference.measured.seconds, Ruling.of(failure)
    best = _rival(runs)
    if best is None or runs.objective.kind != "run-time" or runs.objective.reduce == "steady":
        return
    ran = f"Still running after {format_duration(now.at)}"
    if plan.cheapest and runs.unchanged:
        seconds = min(run.measured.seconds for run in runs.unchanged) * (1 + plan.cheapest.max_slowdown)
        words = f"{ran}, which is slower than --max-slowdown allows."
        yield _well_past(seconds), Ruling("failed", "guard", words)
    # A printed time may leave out more with some knobs, so where it decides, any run's length is allowed.
    rivals = [best] if runs.by_own_times else runs.counted(runs.trials)
    seconds = max(run.measured.seconds * runs.price(run) for run in rivals) / runs.price(record)
    yield _well_past(seconds), Ruling("stopped", "slower", f"{ran}.")


def _well_past(seconds: float) -> float:
    return seconds * (1 + MARGIN) + JITTER


def _has_met_goal(runs: Ranking, record: TrialRecord, now: Moment) -> bool:
    goal, measured = record.order.goal, record.measured
    if reach.awaited(runs, record, now.window_steps):
        return False
    if not goal.is_long:
        return True
    if now.at - now.first_step_at < goal.least_seconds or 0 < measured.steps < goal.steps:
        return False
    if goal.checkpoint and now.at < now.saved_at + AFTER_CHECKPOINT:
        return False
    # For the unchanged job, the winner's run has shown how often the stalls come.
    return record.is_unchanged_job or measured.lasting is None or measured.lasting.is_settled


def _rival(runs: Ranking) -> TrialRecord | None:
    """The run to beat. There is none where a value cannot be foreseen from the first part of a run."""
    may_stop = runs.plan.early_stop and runs.is_ratio and not runs.plan.is_scored_outside
    return runs.best if may_stop and runs.best and not runs.best.measured.resumed else None


def _is_slower(runs: Ranking, record: TrialRecord, now: Moment) -> bool:
    best, value = _rival(runs), record.measured.value
    if not (best and now.look and value and value > 0) or runs.other_hardware(record):
        return False
    return now.look.is_slower(runs.loss(record) - runs.loss(best))


def _why_slower(runs: Ranking, record: TrialRecord) -> str:
    assert runs.best and runs.best.value and record.measured.value
    value, best = record.measured.value, runs.best.value
    if runs.plan.cheapest:
        return f"About {value:.4g}. At its price, that costs more than trial {runs.best.number}."
    if runs.objective.loss(value - best) < 0:
        return f"About {value:.4g}, but its start-up takes longer than that saves."
    return f"About {value:.4g}, against {best:.4g}."
