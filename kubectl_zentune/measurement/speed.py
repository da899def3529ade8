"""A trial's value, from the clocks and the printed series together.

The baseline picks the objective and gives it its scale. For a speed, a later trial's value is the baseline's
times the gain that the clock shows for the same work. So every trial has the same unit whichever source still
speaks, and a printed speed stands only as long as the clock bears it out.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from kubectl_zentune.measurement.measurements import WHOLE_TRIAL, Measurements
from kubectl_zentune.measurement.objectives import best_speed, pace_objective
from kubectl_zentune.measurement.pace.agreement import agrees_with_clock
from kubectl_zentune.measurement.pace.clock import LEAST_TICKS, WorkClock
from kubectl_zentune.measurement.pace.lasting import in_seconds, lasting_pace, with_open_stall
from kubectl_zentune.measurement.pace.step_size import step_size
from kubectl_zentune.measurement.series import CURVE_POINTS, Series
from kubectl_zentune.measurement.steady.window import TO_GIVE_UP, Level, Look
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import CLOCK_SOURCES, Objective, SourceName
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.work import Lasting, Timing

MIN_SPEED_SAMPLES = 3  # printed less often than this, a number is a summary and not a per-step speed
SAME_SPEED = 0.02  # a printed gain this near to the clock's is taken as printed
SHORT_BAR = 150.0  # seconds; a bar with no sign of training that ends within these is waited out
READINGS_TO_TAKE_OVER = 10


@dataclass(frozen=True)
class Reference:
    """What the run that gives the objective its scale has shown."""

    value: float
    timings: Mapping[str, Timing]  # by source
    printed: float | None = None


@dataclass(frozen=True)
class Score:
    objective: Objective
    value: float
    replica: str | None = None
    level: Level | None = None
    printed: float | None = None  # the log's own figure, for a printed speed
    step_size: float | None = 1.0
    timing: Timing | None = None  # set if a clock gave the value


class Speedometer:
    def __init__(self, plan: Plan, measurements: Measurements) -> None:
        self._plan = plan
        self._measurements = measurements
        self.reference: Reference | None = None  # None while this run is the one that sets the scale
        self.may_resize = False

    def compare_with(self, reference: Reference, *, may_resize: bool) -> None:
        """`may_resize` says that this run's settings may change the work in a step."""
        self.reference, self.may_resize = reference, may_resize

    def look(self) -> tuple[Score, Look] | None:
        """The value so far, and whether it is known. None if there is nothing new to say."""
        clock = self.clock() if self._is_timed else None
        if clock:
            may_tell = clock.last.at - clock.first.at >= TO_GIVE_UP.seconds and self._is_training(clock)
            look = clock.window.look() if may_tell else None
            score = look and self._by_clock(clock, look.level)
            return (score, look) if score and look else None
        series = self.series()
        look = series.window.look() if series and series.window else None
        if series is None or look is None or not math.isfinite(series.latest):
            return None
        return Score(series.objective, look.level.value, series.replica, look.level, look.level.value), look

    def final(self) -> Score | None:
        """The value of a run that has ended. It is NaN if the series diverged."""
        series = self.series()
        is_sound = series is None or not series.count or math.isfinite(series.latest)
        clock = self.clock() if self._is_timed and is_sound else None
        level = clock.level() if clock else None
        if clock is None and self._plan.objective and self._plan.objective.is_pace:
            clock = next(iter(self._shared()), None)
            level = clock.rough_level() if clock else None
        score = self._by_clock(clock, level) if clock and level else None
        if score or series is None:
            return score
        value, level = series.final()
        return Score(series.objective, value, series.replica, level, value if series.window else None)

    @property
    def sees_progress(self) -> bool:
        return bool(self._shared() or self._measurements.printed)

    @property
    def _is_timed(self) -> bool:
        objective = self._plan.objective
        if objective is None:
            return True
        if objective.may_be_pace:
            return self._measurements.series(objective.name) is None
        return objective.is_steady_speed

    def clock(self) -> WorkClock | None:
        """The best source that tells the time, and that the reference has too."""
        return next((clock for clock in self._shared() if clock.tells_time and self._speaks(clock)), None)

    def step_counter(self) -> WorkClock | None:
        """The clock, or for a run too short to be timed, any source that counted its steps."""
        return self.clock() or next(filter(None, map(self._measurements.clock, CLOCK_SOURCES)), None)

    def _shared(self) -> list[WorkClock]:
        clocks = [clock for clock in map(self._measurements.clock, CLOCK_SOURCES) if clock]
        if self.reference is None:
            return clocks
        timed = {(source, each.form) for source, each in self.reference.timings.items() if each.step_seconds}
        return [clock for clock in clocks if (clock.last.source, clock.last.counter.split(" ")[0]) in timed]

    def _speaks(self, clock: WorkClock) -> bool:
        """A source has gone silent if another has long gone on without it, as under CUDA graphs."""
        counter = self._measurements.clock("counter")
        if counter and counter is not clock and counter.last.is_training:
            is_silent = clock.is_silent_at(counter.last.at)
            return not (is_silent and counter.ticks.count_after(clock.last.at) >= LEAST_TICKS)
        if clock.last.source == "probe":
            return True
        later = (each.latest_at for each in self._measurements.printed if each.count >= READINGS_TO_TAKE_OVER)
        return not clock.is_silent_at(max(later, default=0.0))

    def _is_training(self, clock: WorkClock) -> bool:
        """A bar with no title and no loss may only be preparing the data."""
        last = clock.last
        if last.is_training:
            return True
        known = self.reference.timings.get(last.source) if self.reference else None
        if known is None:
            return clock.seconds_left > SHORT_BAR
        return last.counter == known.counter or (last.epoch_steps or last.total_steps) == known.length

    def series(self) -> Series | None:
        """The printed series that is the objective, or that would be picked now with no clock to ask."""
        objective = self._plan.objective
        if objective:
            return self._measurements.series(objective.name)
        return self._best_of(self._measurements.printed)

    def _best_of(self, printed: list[Series]) -> Series | None:
        printed = sorted(printed, key=lambda series: not series.has_steps)  # of equals, the first is picked
        by_name = {series.objective.name: series for series in printed if series.count >= MIN_SPEED_SAMPLES}
        return by_name.get(best_speed(by_name, self._plan) or "")

    def _by_clock(self, clock: WorkClock, level: Level) -> Score | None:
        timing = clock.timing(level)
        objective = self._plan.objective
        if objective is None or objective.may_be_pace:
            objective = self._pick(clock, timing)
        if objective is None:
            return None
        printed = None
        replica = None
        if not objective.is_pace:
            series = self._measurements.series(objective.name)
            if series is None or series.count < MIN_SPEED_SAMPLES:
                return None
            printed, replica = series.final()[0], series.replica
            if not 0 < printed < math.inf:
                return None
        score = Score(objective, printed or (timing.step_samples or 1) * level.value, replica, level, printed)
        score = replace(score, timing=timing)
        return self._on_scale(score, timing, clock.last.source)

    def _pick(self, clock: WorkClock, timing: Timing) -> Objective | None:
        pace = pace_objective(clock.last.source, has_samples=timing.step_samples is not None)
        plan = self._plan
        if plan.objective or timing.step_samples:
            return pace
        steps_compare = bool(timing.length) or not (plan.step_work_varies or plan.devices_vary)
        if clock.last.source == "probe" and steps_compare:
            return pace
        series = self._best_of(
            [each for each in self._measurements.printed if agrees_with_clock(each, clock)]
        )
        if series:
            return series.objective
        return pace if steps_compare else None

    def _on_scale(self, score: Score, timing: Timing, source: SourceName) -> Score:
        reference, objective = self.reference, score.objective
        if reference is None or not reference.value:
            return score
        base = reference.timings[source]
        assert base.step_seconds and timing.step_seconds
        printed_gain = None
        if score.printed and reference.printed:
            printed_gain = math.exp(objective.loss(math.log(reference.printed / score.printed)))
        counts_work = not meaning_of(objective.name).per_step
        size = step_size(timing, base, self.may_resize, printed_gain if counts_work else None)
        gain = base.step_seconds / timing.step_seconds * (size or 1.0)
        tolerance = max(SAME_SPEED, 2 * math.hypot(timing.error or 0.0, base.error or 0.0))
        if printed_gain and abs(math.log(printed_gain / gain)) <= min(tolerance, 5 * SAME_SPEED):
            return replace(score, step_size=size)
        value = reference.value * gain if objective.kind == "rate" else reference.value / gain
        return replace(score, value=float(f"{value:.10g}"), step_size=size)

    def curve(self, objective: Objective | None, value: float | None) -> list[tuple[float, float]]:
        """The objective over time, for the report."""
        series = self._measurements.series(objective.name) if objective else self.series()
        if series:
            return [] if series.replica == WHOLE_TRIAL else series.curve
        clock = self.clock()
        level = clock.level() if clock else None
        if clock is None or level is None or objective is None or not objective.is_pace:
            return []
        scale = value / level.value if value else clock.timing(level).step_samples or 1.0
        return [(at, rate * scale) for at, rate in clock.ticks.rates(CURVE_POINTS)]

    @property
    def training_began(self) -> float:
        clock, series = self.clock(), self.series()
        if clock:
            return clock.first.at
        return series.curve[0][0] if series and series.curve else 0.0

    def has_left(self, clock: WorkClock | None) -> bool:
        """Whether that was a bar with no sign of training, and another counter has taken its place."""
        return bool(clock and not clock.last.is_training and self._measurements.clock("counter") is not clock)

    def lasting(self, level: Level, now: float | None = None) -> Lasting | None:
        """With `now`, the run is taken to have stalled since its last step."""
        clock, series = self.clock(), self.series()
        if clock:
            track = clock.ticks.track()
            if now and now > clock.last.at + clock.ticks.longest_gap:
                track = with_open_stall(track, now)
            return lasting_pace(track, level, clock.last.total_steps, self._measurements.brought_forward)
        if not (series and series.window):
            return None
        seen = (lasting_pace(track, level, None) for track in in_seconds(series.window.totals.track(), level))
        return max(filter(None, seen), key=lambda each: each.slowdown, default=None)

    def all_clocks(self) -> dict[SourceName, WorkClock]:
        """Without those that have gone silent."""
        clocks = filter(None, map(self._measurements.clock, CLOCK_SOURCES))
        return {clock.last.source: clock for clock in clocks if self._speaks(clock)}
