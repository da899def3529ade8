"""Training work against the time that has passed, by one source."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.steady.track import MOST_ROWS, Track
from kubectl_zentune.measurement.steady.window import LEAST_BLOCKS, LONGEST, Level, Look, look_at
from kubectl_zentune.model.events import Progress
from kubectl_zentune.model.objective import PACE, Objective
from kubectl_zentune.model.thinning import Thinned
from kubectl_zentune.model.work import Timing

TICK = 0.05  # seconds; steps that are heard of this close together make one tick
LEAST_TIMED = 1.0  # seconds; over less, the times of lines say more about their way here than about the job
SILENCE = 20.0  # seconds; a source that works reports far more often
RESUMED = 10.0  # a first count that would take this many times as long as the run so far was not begun at 0

_STEPS_A_SECOND = Objective(PACE, "maximize", "steady", kind="rate")

ENOUGH_REPEATS = 20  # steps that compiled nothing; the number of shapes is then known to about a fifth
_SIZES = np.geomspace(1, 1e9, 400)


class WorkClock:
    """One counter of one pod. Its cost is the time that passed, with every stall but compiling."""

    def __init__(self, first: Progress) -> None:
        self.first = self.last = first
        self.longest_gap = 0.0
        self._ticks: Thinned[Progress] = Thinned(MOST_ROWS)
        self._ticks.add(first)
        self._tick_began = first.at
        self._stride = 0.0

    def add(self, progress: Progress) -> None:
        last = self.last
        if progress.steps <= last.steps:
            return
        self.last = progress if progress.at >= last.at else replace(progress, at=last.at)
        self._stride = progress.steps - last.steps
        self.longest_gap = max(self.longest_gap, progress.at - last.at)
        if progress.at - self._tick_began < TICK:
            self._ticks.latest = self.last
        else:
            self._ticks.add(self.last)
            self._tick_began = progress.at

    @property
    def ticks(self) -> int:
        return self._ticks.count

    def arrivals(self) -> Track:
        """Every tick, at the time at which it was heard of."""
        rows = [(tick.steps, tick.at - tick.compile_seconds, tick.at) for tick in self._ticks.items]
        return Track(*np.array(rows, dtype=float).T)

    def track(self) -> Track:
        """The ticks whose time is that of their step. A burst that came in several chunks is one."""
        arrivals = self.arrivals()
        return arrivals[arrivals.burst_ends()]

    @property
    def tells_time(self) -> bool:
        return self.ticks >= LEAST_BLOCKS and self.last.at - self.first.at >= LEAST_TIMED

    def is_outlasted_by(self, other: WorkClock) -> bool:
        """Whether the other has long been counting steps since this one's last."""
        silence = SILENCE + self.longest_gap
        if other.last.at - self.last.at <= silence:
            return False
        return other.last.at - min(tick.at for tick in other._ticks.items if tick.at > self.last.at) > silence

    @property
    def seconds_left(self) -> float:
        """Until its counter is full, at the pace so far."""
        first, last = self.first, self.last
        length = last.total_steps or last.epoch_steps
        if not length or last.steps == first.steps:
            return np.inf
        return (length - last.steps) * (last.at - first.at) / (last.steps - first.steps)

    def look(self, min_window: float) -> Look | None:
        """In steps a second. The latest tick is left out, since the rest of its burst may be on its way."""
        look = look_at(self.track()[:-1], _STEPS_A_SECOND, min_window)
        last = self.last
        has_new_shapes = last.compiled_steps > 1 and last.steps - last.compiled_steps < ENOUGH_REPEATS
        is_early = has_new_shapes and last.at - self.first.at < LONGEST
        return Look(look.level) if look and is_early else look

    def level(self) -> Level:
        """Of all that was heard. Where that came at once, only the whole run's time is known."""
        look, at = look_at(self.track(), _STEPS_A_SECOND), max(self.last.at, TICK)
        return look.level if look else Level(self.last.steps / at, None, (0.0, at))

    def timing(self, level: Level | None) -> Timing:
        last = self.last
        counted = Timing(
            last.steps,
            last.total_steps,
            last.epoch_steps,
            step_samples=last.samples and last.samples / last.steps,
            counter=last.counter,
            stride=self._stride if self.tells_time else 0.0,
            is_training=last.is_training,
        )
        if level is None:
            return counted
        step_seconds = 1 / level.value
        skipped = self._skipped(step_seconds)
        size = counted.step_samples or 0.0  # for the first steps, whose samples may not have been known yet
        rows = [(t.at, t.steps, t.samples or t.steps * size, t.compile_seconds) for t in self._ticks.items]
        ticks = np.array(rows).T
        (before, steps), samples, compiled = (np.interp(level.window, ticks[0], row) for row in ticks[1:])
        start = level.window[0] - float(compiled[0] + (before - skipped) * step_seconds)
        compile_seconds = _compile_seconds(last)
        step_samples = float(np.ptp(samples) / (steps - before)) if steps > before else counted.step_samples
        return replace(
            counted,
            steps=last.steps - skipped,
            total_steps=last.total_steps and last.total_steps - skipped,
            step_seconds=step_seconds,
            step_samples=step_samples or None,
            lead_seconds=max(start, 0.0) + compile_seconds,
            compile_seconds=compile_seconds,
            error=level.error,
        )

    def startup_seconds(self, step_seconds: float) -> float:
        """Until the first step began. The first that is heard of may be a later one."""
        track = self.track()
        done = track.work[0] - self._skipped(step_seconds)
        return max(float(track.seconds[0] - done * step_seconds), 0.0)

    def _skipped(self, step_seconds: float) -> float:
        """Where the counter began, if it cannot have been zero: the run went on from a checkpoint."""
        has_resumed = self.first.steps * step_seconds > RESUMED * (self.first.at + step_seconds)
        return max(self.first.steps - 1, 0) if has_resumed else 0.0


def _compile_seconds(progress: Progress) -> float:
    """How long a whole run spends on compiling again, from how often its first steps needed none.

    Steps are taken to draw their shapes from a set of unknown size, and to compile each shape once.
    """
    if not (progress.compiled_steps and progress.total_steps):
        return 0.0
    lengths = (progress.steps - 1, progress.total_steps)
    seen, whole = (-_SIZES * np.expm1(-steps / _SIZES) for steps in lengths)  # shapes met, by the set's size
    shapes = max(float(np.interp(progress.compiled_steps, seen, whole)), progress.compiled_steps)
    return progress.compile_seconds * shapes / progress.compiled_steps
