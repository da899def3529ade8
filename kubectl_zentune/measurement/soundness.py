"""Whether a fast run did the job's work: one that diverged, skipped steps or quit early must never win."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.guarded import steps_done
from kubectl_zentune.measurement.health import NOT_FINITE_IN_A_ROW, SKIPS
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.speed import Speedometer
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.text import format_number
from kubectl_zentune.model.work import LINES, Timing

SAME_WORK = 0.9  # a last log line may come a little before the last step
OFTEN = 0.05  # of the steps in the later half of a run
# A loss scale that starts too high is halved once a step, until nothing overflows.
LEAST_SKIPS = {"skipped_for_memory": 3, "skipped_steps": 25}
_STEPS_A_TICK = 10  # at most; some counters count samples


def note_health(
    record: TrialRecord, measurements: Measurements, speedometer: Speedometer, now: float
) -> None:
    """Fill in how far the run got, what it learned, and what it skipped."""
    health = measurements.health
    record.last_step = measurements.last_step
    record.milestones = sorted(measurements.milestones)
    record.diverged = bool(health.not_finite) or _lost_its_loss(measurements)
    record.memory_growth = health.memory_growth(record.startup_seconds or 0.0)
    clock = speedometer.step_counter()
    seconds, steps, ticks = [0.0], [0.0], 0
    if clock:
        track = clock.ticks.track()
        seconds, steps, ticks = list(track.seconds), list(track.work), clock.ticks.count
    record.quality = {}
    for name, curve in health.quality.items():
        places = steps_done([at for at, _ in curve.points], clock) if clock else [0.0] * len(curve.points)
        points = [(place, value) for place, (_, value) in zip(places, curve.points, strict=True)]
        if places[-1] or clock is None:  # what is printed only before the first step was not learned
            record.quality[name] = points
    record.guarded = {
        metric: measurements.guarded.readings(metric, clock, order.goal)
        for metric, order in record.guarded.items()
    }
    middle = (seconds[0] + now) / 2
    done = min(steps[-1] - float(np.interp(middle, seconds, steps)), _STEPS_A_TICK * ticks / 2)
    for name in SKIPS:
        total, late = health.skipped(name, middle)
        if total >= LEAST_SKIPS[name] and late > 1:
            record.skipped[name] = late / max(done, late)


def _lost_its_loss(measurements: Measurements) -> bool:
    if measurements.values().get("not_finite", 0) >= NOT_FINITE_IN_A_ROW:
        return True
    for latest in measurements.latest.values():
        # An empty validation set gives one NaN loss beside a sound one.
        losses = [value for name, value in latest.items() if meaning_of(name).role == "loss"]
        if losses and not any(map(math.isfinite, losses)):
            return True
    return False


def stopped_learning(record: TrialRecord, unchanged: TrialRecord | None) -> Failure | None:
    """What the unchanged job does too is not held against a trial."""
    if record.diverged and not (unchanged and unchanged.diverged):
        words = "Its loss or gradient norm became NaN or infinite, so its speed does not count."
        return Failure("not-finite", words)
    for name, share in record.skipped.items():
        usual = unchanged.skipped.get(name, 0.0) if unchanged else 0.0
        if share >= max(OFTEN, 2 * usual):
            is_memory = name == "skipped_for_memory"
            cause = "for lack of memory" if is_memory else "because their gradients overflowed"
            words = f"It skipped {share:.0%} of its steps {cause}, so its speed does not count."
            return Failure("oom-gpu" if is_memory else "not-finite", words)
    return None


def less_work(record: TrialRecord, unchanged: TrialRecord, objective: Objective) -> Failure | None:
    """Whether every source that both runs have shows this one to end short of the unchanged job's work."""
    size = record.step_size
    if size is None or record.resumed:
        return None
    if objective.kind != "run-time":
        size = max(size, 1.0)  # a speed is fair to smaller steps, so only their number is at issue
    shortfalls = [_shortfall(own, base, size) for own, base in _paired(record, unchanged)]
    if not shortfalls or not all(shortfalls):
        return None
    return Failure("less-work", f"{shortfalls[0]} Doing less is not a gain in speed.")


def _paired(record: TrialRecord, unchanged: TrialRecord) -> Iterator[tuple[Timing, Timing]]:
    if not unchanged.timings and unchanged.last_step and not unchanged.cut_short:
        reached = record.last_step or 0  # a study of an earlier release has only these
        yield Timing(reached, reached), Timing(unchanged.last_step, unchanged.last_step)
    for source, base in unchanged.timings.items():
        own = record.timings.get(source)
        if source == LINES:
            continue  # they may come by the clock, and not by the step
        if own and own.form == base.form:
            yield own, base
        elif not record.timings and not record.cut_short and not record.printed:
            yield Timing(0, 0), replace(base, epoch_steps=None)


def _shortfall(own: Timing, base: Timing, size: float) -> str:
    lengths = [
        ("A whole run", own.total_steps, base.total_steps or base.steps, own.stride),
        ("An epoch", own.epoch_steps, base.epoch_steps, 0.0),
    ]
    for what, steps, needed, unseen in lengths:
        if steps is not None and needed and (steps + unseen) * size < SAME_WORK * needed:
            sized = "" if size == 1 else f" of {format_number(size)} times the size"
            return (
                f"{what} takes it {format_number(steps)} steps{sized}, and the unchanged job at least "
                f"{format_number(needed)}."
            )
    return ""


def took_as_many_steps(unchanged: TrialRecord | None, winner: TrialRecord) -> bool:
    return bool(unchanged and winner.last_step and winner.last_step == unchanged.last_step)
