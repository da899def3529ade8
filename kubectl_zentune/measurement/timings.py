"""Writes what the clocks know of a trial into its record: its pace, its start-up and its length."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.pace.clock import LEAST_SECONDS
from kubectl_zentune.measurement.pace.lasting import over_window
from kubectl_zentune.measurement.pace.step_size import step_size
from kubectl_zentune.measurement.speed import Score, Speedometer
from kubectl_zentune.model.profile import Pace
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.work import LINES, Lasting, Timing

NEAR_THE_END = 0.9  # a last line may come a little before the last step


def note_timings(
    record: TrialRecord, meter: Speedometer, found: Score | None, ended_at: float | None
) -> None:
    """`ended_at` is for a run that went to its end."""
    leading = meter.clock()
    for source, clock in meter.all_clocks().items():
        level = found.level if found and found.timing and clock is leading else clock.level()
        timing = record.timings[source] = _ended(clock.timing(level), ended_at)
        if timing.step_seconds and record.pace is None:
            pace = (timing.step_samples or 1) / timing.step_seconds
            record.pace = Pace(
                pace,
                "samples/s" if timing.step_samples else "steps/s",
                "probe" if source == "probe" else "log",
            )
            record.startup_seconds = clock.startup_seconds(timing.step_seconds)
    by_lines = _by_lines(meter, found) if found and record.timing is None else None
    if by_lines:
        record.timings[LINES] = _ended(by_lines, ended_at)
    if found:
        record.step_size = found.step_size if found.timing else _step_size(record, meter)
    _note_length(record, ended_at)


def _ended(timing: Timing, ended_at: float | None) -> Timing:
    if ended_at is None or timing.steps >= NEAR_THE_END * (timing.total_steps or math.inf):
        return timing
    return replace(timing, total_steps=timing.steps)


def _by_lines(meter: Speedometer, found: Score) -> Timing | None:
    series, level = meter.series(), found.level
    if not (series and series.window and level and series.objective.is_steady_speed):
        return None
    track, seconds = series.window.totals.track(), level.window[1] - level.window[0]
    lines = over_window(track, level, track.work) if seconds >= LEAST_SECONDS else 0.0
    if lines <= 0:
        return None
    before = float(np.interp(level.window[0], track.seconds, track.work))
    lead = level.window[0] - before * seconds / lines
    return Timing(float(track.work[-1]), step_seconds=seconds / lines, lead_seconds=lead)


def _step_size(record: TrialRecord, meter: Speedometer) -> float | None:
    """For a run whose value no clock gave."""
    known = meter.reference.timings if meter.reference else {}
    for source, own in record.timings.items():
        if source != LINES and source in known and own.form == known[source].form:
            return step_size(own, known[source], meter.changes, None)
    return None if meter.changes.resizes else 1.0


def _note_length(record: TrialRecord, ended_at: float | None) -> None:
    for timing in record.timings.values():
        if timing.step_seconds and timing.total_steps:
            training = timing.total_steps * timing.step_seconds
            if ended_at is not None:
                seen = max(ended_at - timing.lead_seconds, training / 2)
                record.lasting = Lasting(seen / training, seen)
            slowdown = record.lasting.slowdown if record.lasting else 1.0
            record.projected_seconds = timing.lead_seconds + training * slowdown
            break
    if ended_at is not None:
        record.projected_seconds = ended_at
