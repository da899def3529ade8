"""Training work against the time that has passed, by one source."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kubectl_zentune.measurement.steady.totals import MOST_ROWS, Track
from kubectl_zentune.measurement.steady.window import TO_KNOW_BY_CLOCK, Level, Window
from kubectl_zentune.model.events import Progress
from kubectl_zentune.model.objective import PACE, Objective
from kubectl_zentune.model.work import Timing

BURST = 0.05  # seconds; steps that are heard of this close together make one tick
LEAST_TICKS = 3
LEAST_SECONDS = 1.0  # over less, the times of lines say more about their way here than about the job
SILENCE = 20.0

_STEPS_A_SECOND = Objective(PACE, "maximize", "steady", kind="rate")


class Ticks:
    """Running totals of steps and samples. Their cost is the time that passed, so it holds every stall."""

    def __init__(self) -> None:
        self.count = 0
        self.longest_gap = 0.0
        self._rows: list[tuple[int, float, float, float]] = []  # count, steps, samples, seconds
        self._head = (0, 0.0, 0.0, 0.0)
        self._head_began = 0.0
        self._stride = 1

    def add(self, progress: Progress) -> None:
        at = max(progress.at, self._head[3]) if self.count else progress.at
        if not self.count or (at - self._head_began >= BURST and at > self._head[3]):
            if self.count:
                self.longest_gap = max(self.longest_gap, at - self._head[3])
                self._keep_head()
            self.count += 1
            self._head_began = at
        self._head = (self.count, progress.steps, progress.samples or 0.0, at)

    def _keep_head(self) -> None:
        if (self.count - 1) % self._stride == 0:
            self._rows.append(self._head)
        if len(self._rows) > MOST_ROWS:
            self._rows, self._stride = self._rows[::2], 2 * self._stride

    def track(self) -> Track:
        count, steps, _, seconds = np.array([*self._rows, self._head]).T
        return Track(count, steps, seconds, seconds, is_clocked=True)

    def between(self, window: tuple[float, float]) -> tuple[float, float, float]:
        """The steps done before a window, and the steps and the samples in it."""
        _, steps, samples, seconds = np.array([*self._rows, self._head]).T
        before, after = np.interp(window, seconds, steps)
        return float(before), float(after - before), float(np.diff(np.interp(window, seconds, samples))[0])

    def rates(self, most: int) -> list[tuple[float, float]]:
        """Steps a second, each with the time at which its stretch ended."""
        track = self.track()
        edges = np.unique(np.linspace(0, len(track.work) - 1, most).round().astype(int))
        pairs = zip(track.seconds[edges[1:]], track.levels(edges), strict=True)
        return [(round(float(at), 3), float(1 / cost)) for at, cost in pairs if cost > 0]

    def count_after(self, at: float) -> int:
        return self.count - next((row[0] for row in reversed(self._rows) if row[3] <= at), 0)

    def value(self, cost: float) -> float:
        return 1 / cost

    def rounding(self, cost: float) -> float:
        return 0.0


class WorkClock:
    """One counter of one pod. Its window's level is in steps a second."""

    def __init__(self, first: Progress, min_window: float) -> None:
        self.first = self.last = first
        self._stride = 0.0
        self.ticks = Ticks()
        self.ticks.add(first)
        self.window = Window(_STEPS_A_SECOND, self.ticks, min_window, TO_KNOW_BY_CLOCK)

    def add(self, progress: Progress) -> None:
        if progress.steps > self.last.steps:
            self._stride = progress.steps - self.last.steps
            self.last = progress
            self.ticks.add(progress)

    @property
    def tells_time(self) -> bool:
        return self.ticks.count >= LEAST_TICKS and self.last.at - self.first.at >= LEAST_SECONDS

    def is_silent_at(self, at: float) -> bool:
        return at - self.last.at > max(SILENCE, 3 * self.ticks.longest_gap)

    @property
    def seconds_left(self) -> float:
        """Until its counter is full, at the pace so far."""
        first, last = self.first, self.last
        length = last.total_steps or last.epoch_steps
        if not length or last.steps == first.steps:
            return np.inf
        return (length - last.steps) * (last.at - first.at) / (last.steps - first.steps)

    def level(self) -> Level | None:
        return self.window.final() if self.tells_time else None

    def rough_level(self) -> Level:
        """For a run that was over before the clock could tell."""
        at = max(self.last.at, BURST)
        return self.window.final() or Level(self.last.steps / at, None, (0.0, at))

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
        before, steps, samples = self.ticks.between(level.window)
        skipped = self._skipped(step_seconds)
        return replace(
            counted,
            steps=last.steps - skipped,
            total_steps=last.total_steps and last.total_steps - skipped,
            step_seconds=step_seconds,
            step_samples=samples / steps if samples > 0 and steps else None,
            lead_seconds=level.window[0] - (before - skipped) * step_seconds,
            error=level.error,
        )

    def startup_seconds(self, step_seconds: float) -> float:
        """Until the first step began. The first that is heard of may be a later one."""
        first = self.first
        return max(first.at - (first.steps - self._skipped(step_seconds)) * step_seconds, 0.0)

    def _skipped(self, step_seconds: float) -> float:
        """Where the counter began, if it cannot have been zero: the run went on from a checkpoint."""
        first = self.first
        return first.steps - 1 if first.steps * step_seconds > 10 * (first.at + step_seconds) else 0.0
