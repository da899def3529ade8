"""How far a trial must run for its guards, once its speed is known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

from kubectl_zentune.measurement import same_work
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.model.constraint import identifier
from kubectl_zentune.model.guard import Guard, guard_of, metrics_of
from kubectl_zentune.model.metric import GAUGES, meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.work import Readings
from kubectl_zentune.study.guards.checks import Checker

History = Sequence[TrialRecord]

PATIENCE = 2.0  # times the baseline's steps and time, after which a metric is not going to come
TO_MEET_A_LIMIT = 3.0  # times the baseline's work, for a fixed limit on what is learned
MOST_TO_CATCH_UP = 300.0  # seconds that the unchanged job runs to go as far as a winner's long run
LOOK_EVERY = 1.0
SLIP = 0.9  # the likeness of a misspelt name; `best_acc` and `test_acc` have less


def goals_for(plan: Plan, history: History, record: TrialRecord) -> dict[str, Readings]:
    """The work at which a new run is to give each metric."""
    checker = Checker(plan, history)
    goals: dict[str, Readings] = {}
    for guard in map(guard_of, plan.guards):
        goal = checker.first_goal(guard.metric) if meaning_of(guard.metric).is_learned else 0.0
        if record.role == "confirm" and goal and guard.uses_baseline:
            goal = _goal_in_confirmation(plan, history, record, guard, checker)
        given = record.guarded.get(guard.metric) or goals.get(guard.metric)
        goals[guard.metric] = Readings(max(goal, given.goal) if given else goal)
    return goals


def _goal_in_confirmation(
    plan: Plan, history: History, record: TrialRecord, guard: Guard, checker: Checker
) -> float:
    """The unchanged job goes as far as the winner did, and later runs as far as those two."""
    goal = checker.first_goal(guard.metric)
    latest = next((run for run in reversed(history) if not run.is_unchanged_job), None)
    winner = record.repeats if record.repeats is not None else latest and latest.repeats
    runs = [run for run in history if winner is not None and run.repeats == winner and run.value is not None]
    curves = checker.curves(guard.metric, runs)
    if not curves:
        return goal
    if not record.is_unchanged_job:
        return max(checker.check(guard, runs).steps, goal)
    left = (plan.budget or math.inf) - sum(run.seconds for run in history)
    first = next(run for run in checker.unchanged if guard.metric in run.guarded)
    steps_a_second = goal / max(first.last_attempt_seconds - (first.startup_seconds or 0.0), 1.0)
    affordable = min(MOST_TO_CATCH_UP, left / 3) * steps_a_second
    due = [work for work, _ in curves[0] if work >= (1 - same_work.NEAR) * goal] or [goal]
    return max([due[0], *(work for work in due if work <= affordable)])


def follows_guards(plan: Plan, record: TrialRecord) -> bool:
    """False for a baseline that ran before its study was given one of the guards."""
    return set(metrics_of(plan.guards)) - GAUGES <= record.guarded.keys()


def seems_misspelt(metric: str, given: Iterable[str], history: History) -> bool:
    """Not if an earlier baseline ended for want of it, and the user has resumed with the same name."""
    if any(run.reason == "no-metric" and metric in run.guarded for run in history):
        return False
    return bool(get_close_matches(metric.lower(), [identifier(name).lower() for name in given], 1, SLIP))


class Reach:
    """Follows one running trial."""

    def __init__(self, plan: Plan, history: History, record: TrialRecord, measurements: Measurements) -> None:
        self._plan = plan
        self._history = history
        self._record = record
        self._measurements = measurements
        unchanged = [run for run in Checker(plan, history).unchanged if follows_guards(plan, run)]
        self._usual_seconds = unchanged[0].last_attempt_seconds if unchanged else None
        self._window_steps: float | None = None
        self._next_look = 0.0
        self._looked_at = -1
        self.awaited = [guard for guard in map(guard_of, plan.guards) if guard.metric not in GAUGES]

    def has_come(self, counter: Callable[[], WorkClock | None], step_size: float | None, at: float) -> bool:
        """Whether nothing is left to wait for. It is first asked when the trial's speed is known."""
        if not self.awaited or at < self._next_look:
            return not self.awaited
        self._next_look = at + LOOK_EVERY
        clock = counter()
        steps = clock.last.steps if clock else 0.0
        if self._window_steps is None:
            self._window_steps = steps
        size, guarded = step_size or 1.0, self._measurements.guarded
        if guarded.count != self._looked_at:
            self._looked_at = guarded.count
            given = {each.metric: guarded.readings(each.metric, clock, 0.0) for each in self.awaited}
            if any(each.points and each.points[-1][1] is None for each in given.values()):
                self.awaited = []  # it has diverged
            self.awaited = [each for each in self.awaited if not self._is_met(each, given[each.metric], size)]
        if any(self._is_hopeless(guard, clock, size, at) for guard in self.awaited):
            self.awaited = []
        return not self.awaited

    def _is_met(self, guard: Guard, readings: Readings, size: float) -> bool:
        points = [(steps * size, value) for steps, value in readings.points if value is not None]
        if not points or not meaning_of(guard.metric).is_learned:
            return bool(points)
        goal = self._record.guarded[guard.metric].goal
        if not guard.uses_baseline:
            work, is_noisy = points[-1][0], not meaning_of(guard.metric).is_evaluation
            if goal and work >= TO_MEET_A_LIMIT * goal:
                return True
            is_early = work < (self._window_steps or 0.0) * size / 2
            return not is_early and guard.holds(same_work.value_at(points, work, is_noisy=is_noisy).value)
        if not readings.steps:
            return False  # with no count of steps, only whole runs compare
        # An evaluation after the first few steps says little, so the baseline waits for a later one.
        return same_work.reaches(points, goal or (self._window_steps or 0.0) / 2)

    def _is_hopeless(self, guard: Guard, clock: WorkClock | None, size: float, at: float) -> bool:
        if clock is None:
            return False
        if self._usual_seconds is None:
            return self._will_not_come(guard, clock, at)
        goal = self._record.guarded[guard.metric].goal
        if not guard.uses_baseline:
            goal *= TO_MEET_A_LIMIT
        # It may evaluate after so many steps, or so many samples, or so many minutes.
        is_past = clock.last.steps * min(size, 1.0) > PATIENCE * goal
        return is_past and at > PATIENCE * self._usual_seconds

    def _will_not_come(self, guard: Guard, clock: WorkClock, at: float) -> bool:
        """It is misspelt, or evaluations have come without it and the job's end is beyond a trial's limit."""
        if self._measurements.guarded.has(guard.metric):
            return False
        if seems_misspelt(guard.metric, self._measurements.values(), self._history):
            return True
        curves = (
            curve
            for name, curve in self._measurements.health.quality.items()
            if meaning_of(name).is_evaluation
        )
        evaluated = max((sum(t > clock.first.at for t, _ in curve.points) for curve in curves), default=0)
        limit = min(self._plan.timeout_per_trial, self._plan.budget or math.inf)
        return evaluated > 1 and bool(clock.last.total_steps) and at + clock.seconds_left > limit
