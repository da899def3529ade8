"""When a running trial has shown enough, and whether what it showed counts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from kubectl_zentune.measurement import memory, soundness
from kubectl_zentune.measurement.speed import Score
from kubectl_zentune.measurement.steady.window import Look
from kubectl_zentune.measurement.timings import timings_of
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.work import Lasting
from kubectl_zentune.probe.protocol import SAVE_AFTER
from kubectl_zentune.study.confirmation.whole_job import WholeJob
from kubectl_zentune.study.trials.observer import LiveTrial

LOOK_EVERY = 1.0  # seconds of a long run
AFTER_CHECKPOINT = 2.0  # seconds, in which the probe reports the peak of memory
BORROWING = 1.1  # times its request


def long_run_deadline(trial: LiveTrial) -> float:
    """The run time at which a long run ends whatever it is waiting for."""
    order, found = trial.record.long_run, trial.first_score
    if order is None or found is None or trial.reach.awaited:
        return math.inf
    return trial.speedometer.training_began + order.most_seconds


def has_gone_far_enough(trial: LiveTrial, at: float) -> bool:
    """For a run whose first window is known, and that has just taken a step."""
    order, found = trial.record.long_run, trial.first_score
    assert found and found.level
    if not has_guarded_metrics(trial, found, at):
        return False
    if order is None:
        return True
    if at < trial.next_look or at - trial.speedometer.training_began < order.least_seconds:
        return False
    trial.next_look = at + LOOK_EVERY
    clock = trial.speedometer.clock()
    if clock and clock.last.steps < order.until_steps:
        return False
    if trial.saved_at is None and "checkpoint" in trial.measurements.milestones:
        trial.saved_at = at
    if order.awaits_checkpoint and (trial.saved_at is None or at < trial.saved_at + AFTER_CHECKPOINT):
        return False
    if trial.record.is_unchanged_job:
        return True  # the winner's run has shown how often the stalls come
    lasting = trial.speedometer.lasting(found.level)
    return lasting is None or lasting.is_settled


def has_guarded_metrics(trial: LiveTrial, found: Score, at: float) -> bool:
    return trial.reach.has_come(trial.speedometer.step_counter, found.step_size, at)


def so_far(trial: LiveTrial, found: Score, ran: float) -> TrialRecord:
    """The record that a running trial would have if it were ended now."""
    ended = replace(trial, record=deepcopy(trial.record))
    note_measurements(ended, found.objective, found, ran, has_ended=False)
    return replace(ended.record, value=found.value)


def is_slower(trial: LiveTrial, found: Score, look: Look, whole: WholeJob, best: float) -> bool:
    """Whether a search trial is clearly slower than the best over the whole job."""
    record = trial.record
    if record.role != "search" or found.value <= 0 or not record.ran_like(whole.reference):
        return False
    lead = found.timing.lead_seconds if found.timing else whole.lead_of(record)
    return look.is_slower(found.objective.loss(math.log(whole.with_startup(found.value, lead) / best)))


def why_slower(found: Score, best: float, plan: Plan) -> str:
    if plan.cheapest:
        return f"About {found.value:.4g}. At its price, it would need {best:.4g} to be the cheapest so far."
    if found.objective.loss(found.value - best) < 0:
        return f"About {found.value:.4g}, but its start-up takes longer than that saves."
    return f"About {found.value:.4g}, against {best:.4g}."


def note_measurements(
    trial: LiveTrial, objective: Objective | None, found: Score | None, ran: float, *, has_ended: bool
) -> None:
    """Put into the record all that was measured. `has_ended` is for a run that went to its end."""
    record, measurements = trial.record, trial.measurements
    record.cut_short, record.seconds = not has_ended, record.lost_seconds + ran
    record.metrics = measurements.others(objective)
    record.peak_memory = record.peak_memory or int(record.metrics.get("peak_memory", 0)) or None
    if found:
        record.printed = found.printed
    if found and found.level:
        record.error, record.window = found.level.error, found.level.window
    timed = timings_of(trial.speedometer, found, ran if has_ended else None, record.lasting)
    record.timings, record.pace, record.step_size = timed.by_source, timed.pace, timed.step_size
    record.startup_seconds, record.projected_seconds = timed.startup_seconds, timed.projected_seconds
    record.lasting = timed.lasting
    soundness.note_health(record, measurements, trial.speedometer, ran)
    trial.is_noted = True


def note_lasting(trial: LiveTrial, *, stalled_until: float | None = None) -> None:
    """`stalled_until` is the run time of a long run that its deadline ends."""
    order, found, meter = trial.record.long_run, trial.first_score, trial.speedometer
    assert found and found.level
    if order is None:
        return  # it went on only for its guards
    clock = meter.clock()
    steps = clock.last.steps if clock else math.inf
    is_enough = True
    if stalled_until is not None:
        trained = stalled_until - meter.training_began
        is_far = steps >= order.until_steps or not trial.record.is_unchanged_job
        is_enough = is_far and trained >= 0.99 * order.least_seconds
    if order.bring_forward_at and 0 <= steps - order.bring_forward_at <= SAVE_AFTER:
        stalled_until = None  # a real run would not stall here
    lasting = meter.lasting(found.level, stalled_until) or Lasting(1.0, 0.0)
    trial.record.lasting = replace(lasting, is_enough=is_enough)


def borrows_cpu(record: TrialRecord, unchanged: TrialRecord | None) -> Failure | None:
    """With no limit to hold it, a lower request costs no speed until the node is busy."""
    used, request = record.metrics.get("cpu_cores"), record.cpu_request
    if not (used and request and unchanged and unchanged.cpu_request):
        return None
    if request >= unchanged.cpu_request or used <= BORROWING * request:
        return None
    words = f"It used {used:.2g} cores and requests {request:g}, so it would be slower on a busy node."
    return Failure("guard", words)


def fault(
    plan: Plan, trial: LiveTrial, objective: Objective, history: Sequence[TrialRecord]
) -> Failure | None:
    """Why a trial's speed does not count."""
    record, reference = trial.record, trial.reference
    if record.is_unchanged_job or not objective.is_speed or objective.source == "hook":
        return None
    unchanged = reference if reference and reference.is_unchanged_job else None
    failure = soundness.stopped_learning(record, unchanged)
    if failure or unchanged is None:
        return failure
    if trial.first_score and trial.speedometer.has_left(trial.first_clock):
        return Failure(
            "no-metric", "The bar that timed it ended, and another began: it was not the training's."
        )
    short_run = next((each for each in history if each.number == record.repeats), record)
    failure = memory.too_little_spare(record, unchanged, short_run)
    if record.long_run and record.cut_short:
        failure = failure or memory.will_not_last(record, unchanged)
    is_by_hook = not record.params.keys() <= {knob.name for knob in plan.knobs}
    if failure or is_by_hook:  # which may rightly change the number of steps
        return failure
    return soundness.less_work(record, unchanged, objective)
