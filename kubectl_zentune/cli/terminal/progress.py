"""Shows a study while it runs: a line for each result, and on a terminal a live table under them."""

import time
from typing import Self

from kubectl_zentune.cli.terminal import trial_table
from kubectl_zentune.cli.terminal.live_area import LiveArea
from kubectl_zentune.cli.terminal.output import as_warning, labelled, wrap
from kubectl_zentune.cli.terminal.plan import describe_objective, describe_picked
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import counted, format_duration, format_number
from kubectl_zentune.results.profile import describe_profile
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import phases
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.trials.live import LiveTrial
from kubectl_zentune.study.trials.observer import Observer


class Progress(Observer):
    def __init__(self, store: StudyStore, *, shows_profile: bool = True) -> None:
        self._store = store
        self._shows_profile = shows_profile
        self._owes_profile = False
        self._running: dict[int, LiveTrial] = {}
        self._area = LiveArea(self._render)
        self._runs = Ranking(store.facts.plan, store.history)

    def __enter__(self) -> Self:
        self._area.start()
        self._area.print(trial_table.HEADER)
        for trial in self._runs.judged:
            if trial.state != "running":
                self._area.print(trial_table.stored_row(self._runs.plan, trial))
        return self

    def __exit__(self, *_: object) -> None:
        self._show_profile()
        self._area.stop()

    def trial_changed(self, trial: LiveTrial) -> None:
        if trial.record.order.goal.checkpoint and self._owes_profile:
            self._owes_profile = False  # this run will show more
            self._area.print(
                wrap("The unchanged job runs again, to a checkpoint, for its peak of memory.", "    ")
            )
        self._show_profile()
        self._running[trial.record.number] = trial
        waiting = trial.waiting
        if waiting and waiting.is_obstacle and not self._area.is_live:
            self._area.print(wrap(waiting.message, f"{trial.record.number:>3} waits: "))

    def trial_goes_on(self, trial: LiveTrial, seconds: float) -> None:
        if self._area.is_live:
            return
        clock = trial.speedometer.clock()
        parts = [format_duration(seconds)]
        if clock:
            parts.append(f"at step {format_number(clock.last.steps)}")
        if trial.current is not None:
            parts.append(f"about {format_number(trial.current)} {'at first' if trial.score else 'so far'}")
        self._area.print(wrap(", ".join(parts), f"{trial.record.number:>3} has run for "))

    def trial_finished(self, record: TrialRecord) -> None:
        self._running.pop(record.number, None)
        before, self._runs = self._runs, Ranking(self._store.facts.plan, self._store.history)
        self._area.print(trial_table.stored_row(self._runs.plan, record))
        for number in self._runs.falls.keys() - before.falls.keys():
            self.progress(self._runs.falls[number].describe(self._runs.plan))
        if record.role == "baseline" and record.state == "complete":
            self._owes_profile = self._shows_profile

    def _show_profile(self) -> None:
        """Not as the baseline ends, since a backend may know its peak memory only once it is gone."""
        if self._owes_profile:
            self._owes_profile = False
            self._area.print(labelled(describe_profile(StudyResult.of(self._store)), "    "))

    def objective_chosen(self, objective: Objective) -> None:
        self._area.print(wrap(describe_objective(objective), "    Objective: "))

    def knobs_picked(self, plan: Plan) -> None:
        if not self._shows_profile:
            return
        self._show_profile()
        self._area.print(describe_picked(plan))
        for caution in plan.presets.cautions if plan.presets else ():
            self.warning(caution)

    def finding(self, text: str) -> None:
        self._area.print(wrap(text, "    Guard: "))

    def history_checked(self, text: str) -> None:
        self.progress(f"History: {text}")

    def progress(self, text: str) -> None:
        self._show_profile()
        self._area.print(wrap(text, "    "))

    def warning(self, text: str) -> None:
        self._area.print(as_warning(text))

    def _render(self) -> str:
        lines = [_live_row(trial) for trial in list(self._running.values())]
        return "\n".join([*lines, "", *filter(None, (self._best(), self._time_left()))])

    def _best(self) -> str:
        best = self._runs.best
        if best is None:
            return ""
        label = "Cheapest so far: " if self._runs.plan.cheapest else "Best so far: "
        settings = self._runs.plan.shown(best.params) or "the unchanged job"
        return wrap(f"{best.shown_value} with {settings}", label)

    def _time_left(self) -> str:
        return f"Left: at most {counted(phases.most_runs_left(self._runs), 'trial')}"


def _live_row(trial: LiveTrial) -> str:
    state = "running" if trial.started is not None else "waiting" if trial.waiting else "starting"
    value = "" if trial.current is None else format_number(trial.current)
    why = trial.waiting.message if trial.waiting else ""
    return trial_table.row(
        trial.facts.plan, trial.record, state, value, trial.run_time(time.monotonic()), why
    )
