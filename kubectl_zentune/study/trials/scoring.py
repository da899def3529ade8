"""Gives a value, or the reason for none, to a trial that ran to its end.

Two sources speak only now: the container's run time, and the user's `value_extractor`.
"""

from __future__ import annotations

import math

from kubectl_zentune.measurement.measurements import WHOLE_TRIAL, Measurements
from kubectl_zentune.measurement.objectives import speed_objective
from kubectl_zentune.measurement.saved_logs import describe_missing
from kubectl_zentune.measurement.speed import Score
from kubectl_zentune.model.events import Failure, Reading, Sample
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import DURATION, Objective, SourceName
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.study.trials.observer import LiveTrial

_SHORTEST_RUN = 0.001  # seconds; a coarse clock may say 0, which has no ratio to another time


def score(trial: LiveTrial, seconds: float, objective: Objective | None, hooks: Hooks) -> Score | Failure:
    def add(source: SourceName, name: str, value: float) -> None:
        trial.measurements.add(Sample(trial.run.job, WHOLE_TRIAL, seconds, Reading(name, value), source))

    seconds = max(seconds, _SHORTEST_RUN)
    add("run-time", DURATION, seconds)
    if objective and objective.source == "hook":
        try:
            add("hook", objective.name, _extracted(trial, hooks))
        except HookError as error:
            return Failure("no-metric", error.message)
    found = trial.speedometer.final()
    if found and not math.isfinite(found.value):
        return Failure("not-finite", f"'{found.objective.name}' ended as NaN or infinity.")
    if found:
        return trial.first_score or found
    if objective is None:
        return _printed_run_time(trial.measurements) or Score(speed_objective(DURATION), seconds)
    names = list(dict.fromkeys(n for log in trial.measurements.latest.values() for n in log if n != DURATION))
    return Failure("no-metric", describe_missing(objective, names, trial.logs().values()))


def _printed_run_time(measurements: Measurements) -> Score | None:
    for replica, latest in measurements.latest.items():
        times = {
            name: value
            for name, value in latest.items()
            if meaning_of(name).kind == "run-time" and name != DURATION and 0 < value < math.inf
        }
        if times:
            whole_run = max(times, key=times.__getitem__)  # the others time its parts
            return Score(speed_objective(whole_run), times[whole_run], replica)
    return None


def _extracted(trial: LiveTrial, hooks: Hooks) -> float:
    assert hooks.extract
    logs = trial.logs()
    errors = []
    for replica in sorted(logs, key=lambda name: name != "worker-0"):  # ZenithTune's hooks expect Worker 0
        logs[replica].touch(mode=0o600)
        try:
            value = hooks.extract(logs[replica], trial.run.workload.manifest)
        except HookError as error:
            errors.append(error)
            continue
        if value is not None:
            return value
    raise errors[0] if errors else HookError("value_extractor returned None.")
