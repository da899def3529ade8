"""One attempt at a trial while it runs. It takes in events and measures, and decides nothing."""

import math
from dataclasses import replace
from pathlib import Path

from kubectl_zentune.backends.base import TrialRun, log_path
from kubectl_zentune.logs.diagnosis import describe_missing, only_zeros
from kubectl_zentune.measurement.measurements import WHOLE_TRIAL, Measurements
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.measurement.pace.clock import WorkClock
from kubectl_zentune.measurement.speed import Score, Speedometer
from kubectl_zentune.measurement.steady.window import Look
from kubectl_zentune.measurement.timings import with_timings
from kubectl_zentune.model import events
from kubectl_zentune.model.events import Failure, Reading, Sample
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import DURATION, SourceName
from kubectl_zentune.model.trial import Measured, Ruling, TrialRecord
from kubectl_zentune.model.work import Lasting
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.probe.protocol import SAVE_AFTER
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.trials.held_writes import HeldWrites
from kubectl_zentune.study.trials.stopping import COMPLETE, Moment

LOOK_EVERY = 1.0  # seconds, once its speed is known; a look costs far more than an event
SHORTEST_RUN = 0.001  # seconds; a coarse clock may say 0, which has no ratio to another time


class LiveTrial:
    """Times are the loop's clock's, unless they are named as seconds of the run."""

    def __init__(
        self, facts: StudyRecord, record: TrialRecord, run: TrialRun, deadline: int, now: float
    ) -> None:
        self.record = record
        self.run = run
        self.facts = facts  # as they were when it was built
        self.created: dict[str, None] = {}  # paths on its volumes that are only in scratch
        self.measurements = Measurements(facts.plan, run.workload.replica_names(), facts.series)
        self.speedometer = Speedometer(facts.plan, self.measurements)
        self.cluster_deadline = deadline  # seconds, from `released`
        self.released = now  # when it was submitted, or a queue last let it go
        self.waiting: events.Waiting | None = None
        self.started: float | None = None
        self.due = now + facts.plan.start_timeout  # when it is next looked at, if no event comes
        self.notice_at = 0.0  # the second of its run at which it is next spoken of
        self.leaving = False  # its job is being removed
        self.score: Score | None = None  # its value so far; it stays the same once that is known
        self.ending: Ruling | None = None
        self.held = HeldWrites()
        self._plan = facts.plan
        self._start_allowance = facts.plan.start_timeout  # what is left of it
        self._look: Look | None = None
        self._clock: WorkClock | None = None  # which gave a speed that is known
        self._window_steps = 0.0
        self._next_look = 0.0
        self._saved_at = math.inf
        self.runs_torch = False  # under the probe
        self._exit: events.Ended | None = None

    def run_time(self, now: float) -> float:
        return 0.0 if self.started is None else now - self.started

    def logs(self) -> dict[str, Path]:
        return {replica: log_path(self.run.folder, replica) for replica in self.run.workload.replica_names()}

    @property
    def knows_speed(self) -> bool:
        return self._look is not None and self._look.is_known

    @property
    def current(self) -> float | None:
        """The objective's latest level, to show."""
        series = None if self.score else self.speedometer.series()
        value = self.score.value if self.score else series.latest if series else math.nan
        return value if math.isfinite(value) else None

    def note(self, **seen: object) -> None:
        self.record = replace(self.record, measured=replace(self.record.measured, **seen))  # type: ignore[arg-type]

    def note_waiting(self, event: events.Waiting, now: float) -> None:
        """The start timeout pauses while a queue holds it."""
        if self.started is None:
            if math.isfinite(self.due):
                self._start_allowance = self.due - now
            elif not event.held:
                self.released = now
            self.due = math.inf if event.held else now + self._start_allowance
        self.waiting = event

    def add(self, event: events.Timed) -> bool:
        """Returns whether there is something new to decide on."""
        if isinstance(event, events.Milestone) and event.kind == "checkpoint":
            if event.is_printed and self.runs_torch:
                return False  # the probe sees what PyTorch saves, and a line may speak of any file
            self._saved_at = min(self._saved_at, event.at)
        if isinstance(event, events.Progress) or (isinstance(event, Sample) and event.source == "log"):
            self.held.went_on(event.at)
        if not self.measurements.add(event):
            return False
        if self.knows_speed:
            if event.at < self._next_look:
                return False
            self._next_look = event.at + LOOK_EVERY
            if self.speedometer.has_left(self._clock) and not self.record.is_unchanged_job:
                words = "The bar that timed it ended, and another began: it was not the training's."
                self.ending = Ruling("failed", "no-metric", words)
            return True
        if self._plan.objective and self.speedometer.prints_only_zeros:
            self.ending = Ruling("failed", "no-metric", only_zeros(self._plan.objective))
            return True
        seen = self.speedometer.look()
        if seen:
            self.score, self._look = seen
            self._clock = self.speedometer.clock()
            self._window_steps = self._clock.last.steps if self._clock else 0.0
        return seen is not None

    def note_exit(self, event: events.Ended, hooks: Hooks) -> None:
        if event.failure and event.failure.reason == "held-write":
            self.ending = self.stopped_by(event.failure)
            return
        self._exit = event
        outcome = event.failure or self._final_score(max(event.seconds, SHORTEST_RUN), hooks)
        if isinstance(outcome, Failure):
            self.ending = Ruling.of(outcome)
        else:
            self.score, self.ending = outcome, COMPLETE

    def stopped_by(self, failure: Failure) -> Ruling:
        """For a failure that the real job would not have. A speed that it has shown by then still counts."""
        score = self.score if self.knows_speed else self.speedometer.final()
        if not (score and score.objective.is_steady_speed and math.isfinite(score.value)):
            return Ruling.of(failure)
        self.score = score
        return replace(Ruling.of(failure), state="complete")

    def _final_score(self, seconds: float, hooks: Hooks) -> Score | Failure:
        """Two sources speak only now: the container's run time, and the user's hook."""

        def add(source: SourceName, name: str, value: float) -> None:
            self.measurements.add(Sample(self.run.job, WHOLE_TRIAL, seconds, Reading(name, value), source))

        objective = self._plan.objective
        add("run-time", DURATION, seconds)
        if objective and self._plan.is_scored_outside:
            try:
                value = hooks.value_in(self.logs(), self.run.workload.manifest, self.facts.source.manifest)
                add("hook", objective.name, value)
            except HookError as error:
                return Failure("no-metric", error.message)
        found = self.speedometer.final()
        if found and not math.isfinite(found.value):
            return Failure("not-finite", f"'{found.objective.name}' ended as NaN or infinity.")
        if found:
            return self.score if self.score and self.knows_speed else found
        printed = {pod: log for pod, log in self.measurements.latest.items() if pod != WHOLE_TRIAL}
        if objective:
            names = list(dict.fromkeys(name for log in printed.values() for name in log))
            return Failure("no-metric", describe_missing(objective, names, self.logs().values()))
        for pod, log in printed.items():
            times = [(value, name) for name, value in log.items() if meaning_of(name).kind == "run-time"]
            value, name = max((each for each in times if 0 < each[0] < math.inf), default=(0.0, DURATION))
            if name != DURATION:  # the longest is the whole run's, and the others time its parts
                return Score(speed_objective(name), value, pod)
        return Score(speed_objective(DURATION), seconds)

    def moment(self, at: float) -> Moment:
        last_step = max((clock.last.at for clock in self.speedometer.all_clocks().values()), default=0.0)
        began = self.speedometer.training_began
        return Moment(at, self.ending, self._look, self._window_steps, began, last_step, self._saved_at)

    def measured(self, at: float, ran: float) -> Measured:
        """All that is known after `at` seconds of its run. It has run for longer if its log is read late."""
        measurements, meter, score, ended = self.measurements, self.speedometer, self.score, self._exit
        objective, level = score.objective if score else self._plan.objective, score and score.level
        clock = meter.step_counter()
        steps = clock.last.steps if clock else 0.0
        gauges, error = measurements.gauges(), level.error if level else None
        if ended and ended.peak_memory:
            gauges["peak_memory"] = ended.peak_memory
        if ended and score and score.objective.is_duration:
            error = ended.clock_error / score.value
        run = replace(
            self.record.measured,
            seconds=ended.seconds if ended else ran,
            cut_short=ended is None,
            value=score.value if score else None,
            error=error,
            window=level.window if level else None,
            printed=score.printed if score else None,
            lasting=self._lasting(at, steps),
            steps=steps,
            curves=measurements.curves.by_steps(clock),
            metrics=measurements.others(objective),
            gauges=gauges,
            milestones=sorted(measurements.milestones),
            skipped=measurements.health.skipped(clock, at),
            held_writes=self.held.listed,
            diverged=measurements.health.diverged,
        )
        run = with_timings(run, meter, score)
        return replace(run, memory_growth=measurements.health.memory_growth(run.startup_seconds or 0.0))

    def _lasting(self, at: float, steps: float) -> Lasting | None:
        goal, look = self.record.order.goal, self._look
        if not (goal.is_long and look and look.is_known) or self._exit:
            return None
        # A real run would not stall at an evaluation and a save that were brought forward.
        is_forced = goal.bring_forward_at is not None and 0 <= steps - goal.bring_forward_at <= SAVE_AFTER
        lasting = self.speedometer.lasting(look.level, None if is_forced else at) or Lasting(1.0, 0.0)
        is_far = not (self.record.is_unchanged_job and 0 < steps < goal.steps)
        is_long = at - self.speedometer.training_began >= goal.least_seconds
        return replace(lasting, is_enough=is_far and is_long)
