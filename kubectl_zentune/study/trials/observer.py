"""A trial while it runs, and whoever watches it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.speed import Score, Speedometer
from kubectl_zentune.model.events import Waiting
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.study.guards.reach import Reach


@dataclass
class LiveTrial:
    """One attempt at a trial. Times are the loop's clock's."""

    record: TrialRecord
    run: TrialRun
    measurements: Measurements
    speedometer: Speedometer
    reach: Reach
    start_deadline: float  # infinite while a queue holds the trial
    start_allowance: float  # what is left of the start timeout
    cluster_deadline: float = math.inf  # seconds, from `released`
    released: float = 0.0  # when it was submitted, or a queue last let it go; long ago for an adopted trial
    reference: TrialRecord | None = None  # the run that gives the objective its scale
    waiting: Waiting | None = None
    started: float | None = None
    current: float | None = None  # the objective's latest level
    inspection: Inspection | None = None
    first_score: Score | None = None  # of a run that goes on after its window is known
    first_clock: WorkClock | None = None  # which gave that
    is_noted: bool = False  # whether its measurements are in its record
    next_look: float = 0.0
    saved_at: float | None = None  # the run time by which a long run had saved a checkpoint
    notice_at: float = 0.0  # the run time at which it is next spoken of
    leaving: bool = False  # its job is being removed

    def run_time(self, now: float) -> float:
        return 0.0 if self.started is None else now - self.started

    def note_waiting(self, event: Waiting, now: float) -> None:
        if math.isfinite(self.start_deadline):
            self.start_allowance = self.start_deadline - now
        elif not event.held:
            self.released = now
        self.start_deadline = math.inf if event.held else now + self.start_allowance
        self.waiting = event

    def logs(self) -> dict[str, Path]:
        return {replica: log_path(self.run.folder, replica) for replica in self.run.workload.replica_names()}


class Observer:
    """Hears of a study's progress, on the loop's thread. This one ignores it."""

    def trial_changed(self, trial: LiveTrial) -> None:
        """The trial was submitted, waits for a new reason, or started. Samples change it silently."""

    def trial_goes_on(self, trial: LiveTrial, seconds: float) -> None:
        """Now and then, while it runs."""

    def trial_finished(self, record: TrialRecord) -> None: ...

    def objective_chosen(self, objective: Objective) -> None: ...

    def knobs_picked(self, plan: Plan) -> None:
        """The presets have taken in the baseline."""

    def finding(self, text: str) -> None:
        """What a run has shown about the guards, or why another is needed."""

    def history_checked(self, text: str) -> None:
        """What has come of the earlier studies."""

    def warning(self, text: str) -> None: ...
