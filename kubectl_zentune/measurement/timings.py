"""What the clocks know of a run: its pace, its start-up and its length."""

import math
from dataclasses import replace

from kubectl_zentune.measurement.pace.step_size import step_size
from kubectl_zentune.measurement.speed import Score, Speedometer
from kubectl_zentune.measurement.steady.window import Level
from kubectl_zentune.model.profile import Pace
from kubectl_zentune.model.trial import Measured
from kubectl_zentune.model.work import LINES, Lasting, Timing

NEAR_THE_END = 0.9  # a last line may come a little before the last step


def with_timings(run: Measured, meter: Speedometer, found: Score | None) -> Measured:
    """`run` has its seconds, and its `lasting` if it is a long run that was cut short."""
    ended_at, lasting = None if run.cut_short else run.seconds, run.lasting
    by_source: dict[str, Timing] = {}
    pace = startup = None
    scored = found.timing if found and found.timing else Timing(0)
    for source, clock in meter.all_clocks().items():
        if found and found.source == source:
            timing = clock.timing(found.level)
        else:
            timing = clock.timing(clock.level() if clock.tells_time else None)
        timing = replace(timing, printed_rate=scored.printed_rate, sample_tokens=scored.sample_tokens)
        timing = by_source[source] = _ended(timing, ended_at)
        if timing.step_seconds and pace is None:
            pace = Pace(
                (timing.step_samples or 1) / timing.step_seconds,
                "samples/s" if timing.step_samples else "steps/s",
                "probe" if source == "probe" else "log",
            )
            startup = clock.startup_seconds(timing.step_seconds)
    by_lines = _by_lines(meter, found) if found and startup is None else None
    if by_lines:
        by_source[LINES] = _ended(by_lines, ended_at)
    size: float | None = 1.0
    if found:
        size = found.step_size if found.timing else _step_size(by_source, meter)
    projected = ended_at
    for timing in by_source.values():
        if timing.step_seconds and timing.total_steps:
            training = timing.total_steps * timing.step_seconds
            if ended_at is None:
                projected = timing.lead_seconds + training * (lasting.slowdown if lasting else 1.0)
            else:
                seen = max(ended_at - timing.lead_seconds, timing.step_seconds)
                lasting = Lasting(seen / training, seen)
            break
    run = replace(run, timings=by_source, pace=pace, step_size=size, lasting=lasting)
    return replace(run, startup_seconds=startup, projected_seconds=projected)


def _ended(timing: Timing, ended_at: float | None) -> Timing:
    if ended_at is None or timing.steps >= NEAR_THE_END * (timing.total_steps or math.inf):
        return timing
    return replace(timing, total_steps=timing.steps)


def _by_lines(meter: Speedometer, found: Score) -> Timing | None:
    series = meter.series()
    if not (series and series.lines and series.lines.tells_time and found.level):
        return None
    rows = series.lines.track().within(found.level.window)
    return series.lines.timing(Level(1 / rows.mean_cost, None, rows.window)) if len(rows) > 1 else None


def _step_size(by_source: dict[str, Timing], meter: Speedometer) -> float | None:
    """For a run whose value no clock gave."""
    known = meter.reference.timings if meter.reference else {}
    for source, own in by_source.items():
        if source != LINES and source in known and own.form == known[source].form:
            return step_size(own, known[source], meter.may_resize, None)
    return None if meter.may_resize else 1.0
