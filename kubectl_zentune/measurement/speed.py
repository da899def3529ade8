"""A trial's value, from the clocks and the printed series.

Speed is `pace`: work over the time that passed. The first run gives it its unit, and a later run's is that
times the gain that the clock shows for the same work, whichever source still speaks. A printed speed decides
only when it is named or no step is counted. It is then taken as printed, up to the gain that the clock shows.
"""

import math
from dataclasses import dataclass, replace

from kubectl_zentune.measurement.measurements import WHOLE_TRIAL, Measurements
from kubectl_zentune.measurement.objectives import misleads
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.pace.lasting import lasting_pace, with_open_stall
from kubectl_zentune.measurement.pace.step_size import LONGER, step_size
from kubectl_zentune.measurement.series import CURVE_POINTS, Series
from kubectl_zentune.measurement.steady.track import Track
from kubectl_zentune.measurement.steady.window import (
    LEAST_BLOCKS,
    LONGEST,
    TOLERANCE,
    Level,
    Look,
    rounded,
)
from kubectl_zentune.model.metric import meaning_of, speed_preference
from kubectl_zentune.model.objective import CLOCK_SOURCES, PACE, Objective, SourceName
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Measured
from kubectl_zentune.model.work import Lasting, Timing

LOOK_EVERY = 0.25  # seconds; a look costs far more than a line of the log
SHORT_RUN = 5.0  # seconds; the time of a shorter run is mostly its start-up's noise
SHORT_BAR = 150.0  # seconds; a bar with no sign of training that ends within these is waited out


@dataclass(frozen=True)
class Score:
    objective: Objective
    value: float
    replica: str | None = None
    level: Level | None = None
    printed: float | None = None  # the log's own figure, where the objective is a printed steady one
    step_size: float | None = 1.0
    timing: Timing | None = None  # set if a clock timed the window
    source: SourceName | None = None  # of that clock


class Speedometer:
    def __init__(self, plan: Plan, measurements: Measurements) -> None:
        self._plan = plan
        self._measurements = measurements
        self._next_look = 0.0
        self.reference: Measured | None = None  # the run that sets the scale, unless that is this one
        self.may_resize = False  # whether this run's settings may change the work in a step

    def look(self) -> tuple[Score, Look] | None:
        """The value so far, and whether it is known. None if there is nothing new to say."""
        clock = self.clock() if self._is_timed else None
        series = None if clock else self.series()
        at = clock.last.at if clock else series.latest_at if series else None
        if at is None or at < self._next_look:
            return None
        self._next_look = at + LOOK_EVERY
        if clock:
            look = clock.look(self._plan.min_window) if self._is_training(clock) else None
            score = look and self._by_clock(clock, look.level)
            return (score, look) if score and look else None
        look = series.look(self._plan.min_window) if series and math.isfinite(series.latest) else None
        if series is None or look is None:
            return None
        return Score(series.objective, look.level.value, series.replica, look.level, look.level.value), look

    def final(self) -> Score | None:
        """The value of a run that has ended. It is NaN if the series diverged."""
        objective, series = self._plan.objective, self.series()
        has_diverged = objective and series and not math.isfinite(series.latest)
        clock = self.clock() or next(iter(self._shared()), None)
        score = None
        if clock and self._is_timed and not has_diverged:
            # Steps that were heard of at once have only the run's time, which says little if it is short.
            is_long = clock.last.at >= SHORT_RUN
            is_asked = objective and (is_long or self.reference or objective.is_pace or objective.may_be_pace)
            if clock.tells_time or is_asked:
                score = self._by_clock(clock, clock.level())
            elif is_long:
                return None  # so the run time decides
        if score or series is None:
            return score
        value, level = series.final()
        return Score(series.objective, value, series.replica, level, value if series.is_steady else None)

    @property
    def sees_progress(self) -> bool:
        return bool(self._shared() or self.series())

    @property
    def prints_only_zeros(self) -> bool:
        """Whether the objective is a printed speed that has long said only that it is not measured."""
        series = self._plan.objective and self._measurements.series(self._plan.objective.name)
        return bool(series and not series.count and series.zero_seconds > LONGEST)

    @property
    def _is_timed(self) -> bool:
        objective = self._plan.objective
        if objective is None:
            return True
        if objective.may_be_pace:
            return self._measurements.series(objective.name) is None
        return objective.is_steady_speed

    def all_clocks(self) -> dict[SourceName, WorkClock]:
        """Without one that has gone silent, as the probe does under CUDA graphs, while the next goes on."""
        probe, counter = map(self._measurements.clock, CLOCK_SOURCES)
        lines = [series.lines for series in self._measurements.printed if series.lines]
        heirs = [(probe, [counter] if counter and counter.last.is_training else []), (counter, lines)]
        return {
            own.last.source: own for own, rest in heirs if own and not any(map(own.is_outlasted_by, rest))
        }

    def _shared(self) -> list[WorkClock]:
        """The clocks that the reference has too, the better first."""
        clocks = list(self.all_clocks().values())
        if self.reference is None:
            return clocks
        timed = {(source, each.form) for source, each in self.reference.timings.items() if each.step_seconds}
        return [clock for clock in clocks if (clock.last.source, clock.timing(None).form) in timed]

    def clock(self) -> WorkClock | None:
        """The best source that tells the time."""
        return next((clock for clock in self._shared() if clock.tells_time), None)

    def step_counter(self) -> WorkClock | None:
        """The clock, or for a run too short to be timed, any source that counted its steps."""
        return self.clock() or next(filter(None, map(self._measurements.clock, CLOCK_SOURCES)), None)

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
        """The series that is the objective, or that would be picked now with no clock to ask."""
        objective = self._plan.objective
        if objective is None:
            return next((series for series in self._speeds() if not series.may_be_a_share), None)
        series = self._measurements.series(objective.name)
        return series if series and series.count else None

    def _speeds(self) -> list[Series]:
        """The best first. One that is printed only once or twice is a summary."""
        speeds = [each for each in self._measurements.printed if each.lines and each.count >= LEAST_BLOCKS]
        fair = [each for each in speeds if not misleads(each.objective.name, self._plan)]
        return sorted(fair, key=lambda each: speed_preference(each.objective.name))

    def _printed_rate(self, window: tuple[float, float]) -> tuple[str, float] | None:
        """Of samples or tokens, with its pauses. One that still climbs is an average over the start-up."""
        for series in self._speeds():
            name, rows = series.objective.name, series.track().within(window)
            if series.objective.kind != "rate" or meaning_of(name).per_step or len(rows) <= 1:
                continue
            begin, end = window
            early, late = map(series.printed_in, [(begin, (begin + end) / 2), ((begin + end) / 2, end)])
            if rows.mean_cost > 0 and not (early and late and late > LONGER * early):
                return name, 1 / rows.mean_cost
        return None

    def _by_clock(self, clock: WorkClock, level: Level) -> Score | None:
        plan, source = self._plan, clock.last.source
        rate, tokens = self._printed_rate(level.window), self._measurements.ledger.sample_tokens
        timing = replace(clock.timing(level), printed_rate=rate, sample_tokens=tokens)
        objective = plan.objective
        if objective is None or objective.may_be_pace:
            shows_size = timing.step_samples or timing.length or timing.printed_rate
            may_differ = (plan.step_work_varies or plan.devices_vary) and not self._keeps_steps(source)
            if objective is None and may_differ and not shows_size:
                return None  # steps would not compare
            pace = Objective(PACE, "maximize", "steady", kind="rate", source=source)
            objective = replace(pace, unit="steps/s" if timing.step_samples is None else "samples/s")
        value = (timing.step_samples or 1) * level.value
        score = Score(objective, value, level=level, timing=timing, source=source)
        if not objective.is_pace:
            series = self.series()
            printed = series.printed_in(level.window) if series and series.count >= LEAST_BLOCKS else None
            if series is None or printed is None:
                return None
            score = replace(score, value=printed, replica=series.replica, printed=printed)
        return self._on_scale(score, timing, source)

    def _keeps_steps(self, source: SourceName) -> bool:
        """A preset's split wins only if its updates are seen to be the same, and the probe counts those."""
        return source == "probe" and self._plan.presets is not None and "batch" not in self._plan.allow

    def _on_scale(self, score: Score, own: Timing, source: SourceName) -> Score:
        reference = self.reference
        if not (reference and reference.value):
            return score
        objective, base = score.objective, reference.timings[source]
        assert base.step_seconds and own.step_seconds
        power = 1 if objective.kind == "rate" else -1
        printed_gain = score.printed and (score.printed / (reference.printed or reference.value)) ** power
        rate_gain = None if meaning_of(objective.name).per_step else printed_gain
        if own.printed_rate and base.printed_rate and own.printed_rate[0] == base.printed_rate[0]:
            rate_gain = own.printed_rate[1] / base.printed_rate[1]
        size = step_size(own, base, self.may_resize and not self._keeps_steps(source), rate_gain)
        gain = base.step_seconds / own.step_seconds * (size or 1.0)
        if printed_gain and printed_gain <= gain * (1 + TOLERANCE):
            return replace(score, step_size=size)
        return replace(score, value=rounded(reference.value * gain**power), step_size=size)

    def curve(self, objective: Objective | None, score: Score | None) -> list[tuple[float, float]]:
        """The objective over time, for the report."""
        series = self._measurements.series(objective.name) if objective else self.series()
        if series:
            return [] if series.replica == WHOLE_TRIAL else series.curve
        clock = self.clock()
        if clock is None or objective is None or not objective.is_pace:
            return []
        track, scale = clock.track(), clock.timing(clock.level()).step_samples or 1.0
        if score and score.level:  # a long run's value is that of its first window
            scale = score.value / score.level.value
        drawn = track[:: math.ceil(len(track) / CURVE_POINTS)]
        points = zip(drawn.seconds[1:].tolist(), drawn.costs.tolist(), strict=True)
        return [(round(at, 3), scale / cost) for at, cost in points]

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
            track = _track_until(clock, now)
            return lasting_pace(track, level, clock.last.total_steps, self._measurements.brought_forward)
        if not (series and series.lines):
            return None
        # With no counter, a slowdown shows in the printed values or in the times of their lines.
        tracks = (series.track(), _track_until(series.lines, now))
        seen = (lasting_pace(track, level, None) for track in tracks)
        return max(filter(None, seen), key=lambda each: each.slowdown, default=None)


def _track_until(clock: WorkClock, now: float | None) -> Track:
    is_stalled = now is not None and now > clock.last.at + clock.longest_gap
    return with_open_stall(clock.track(), now) if now and is_stalled else clock.track()
