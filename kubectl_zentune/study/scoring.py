"""Gives a value, or the reason for none, to a trial that ran to its end."""

from __future__ import annotations

import math
from dataclasses import dataclass

from kubectl_zentune.logs.metrics.metric_names import classify
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.measurement.saved_logs import describe_missing, survey
from kubectl_zentune.measurement.steady.window import Level
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.objective import DURATION, Objective
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.study.observer import LiveTrial

_SHORTEST_RUN = 0.001  # seconds; a coarse clock may say 0, which has no ratio to another time


@dataclass(frozen=True)
class Score:
    objective: Objective
    value: float
    replica: str | None = None
    level: Level | None = None


def score(trial: LiveTrial, seconds: float, objective: Objective | None, hooks: Hooks) -> Score | Failure:
    found = _find(trial, max(seconds, _SHORTEST_RUN), objective, hooks)
    if isinstance(found, Score) and not math.isfinite(found.value):
        return Failure("not-finite", f"'{found.objective.name}' ended as NaN or infinity.")
    return found


def _find(trial: LiveTrial, seconds: float, objective: Objective | None, hooks: Hooks) -> Score | Failure:
    if objective and hooks.extract:
        return _extracted(trial, objective, hooks)
    if objective and objective.is_duration:
        return Score(objective, seconds)
    if series := trial.measurement.series:
        value, level = series.final()
        return Score(series.objective, value, series.replica, level)
    if objective is None:
        return _printed_run_time(trial) or Score(speed_objective(DURATION), seconds)
    return Failure("no-metric", describe_missing(objective.name, objective.regex, trial.logs().values()))


def _printed_run_time(trial: LiveTrial) -> Score | None:
    for replica, path in trial.logs().items():
        times = {
            name: values[-1]
            for name, values in survey(path)[0].items()
            if classify(name).kind == "run-time" and name != DURATION and 0 < values[-1] < math.inf
        }
        if times:
            whole_run = max(times, key=times.__getitem__)  # the others time its parts
            return Score(speed_objective(whole_run), times[whole_run], replica)
    return None


def _extracted(trial: LiveTrial, objective: Objective, hooks: Hooks) -> Score | Failure:
    assert hooks.extract
    logs = trial.logs()
    errors = []
    for replica in sorted(logs, key=lambda name: name != "worker-0"):  # ZenithTune's hooks expect Worker 0
        logs[replica].touch(mode=0o600)
        try:
            if (value := hooks.extract(logs[replica], trial.run.workload.manifest)) is not None:
                return Score(objective, value)
        except HookError as error:
            errors.append(error.message)
    return Failure("no-metric", errors[0] if errors else "value_extractor returned None.")
