"""The two hooks that follow a job's annotation, for scripts that pass them on or wrap them."""

import os
from itertools import chain

import optuna

from kubectl_zentune.api.job import PyTorchJob
from kubectl_zentune.config.loading import annotation_settings
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.logs.reader import LogReader
from kubectl_zentune.measurement.series import Reducer
from kubectl_zentune.model.errors import InputError, unreadable
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from kubectl_zentune.model.knob import Choices, IntRange, Knob, Value, settings_for
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.pytorchjob import replica_specs

_CHUNK_BYTES = 1 << 20  # so that a log of any size fits in memory


def annotation_job_converter(trial: optuna.Trial, job: PyTorchJob) -> PyTorchJob:
    """Changes `job`, and returns it: its annotation's patches are made, and its variables get values."""
    settings = annotation_settings(job.to_dict())
    if not settings.variables:
        raise InputError("The job has no variables to tune.", f"List them in {CONFIG_ANNOTATION}.")
    params = {knob.name: _suggest(trial, knob) for knob in settings.variables}
    job.update(apply_patch(job.to_dict(), settings.custom_patches or {}))
    env = {
        "ZENITH_TUNE_ENABLED": "1",
        "ZENITH_TUNE_TRIAL_ID": str(trial.number),
        "ZENITH_TUNE_PARAMS_LABEL": ",".join(f"{name}={value}" for name, value in params.items()),
    }
    for setting in settings_for(settings.variables, params):
        if KNOB_KINDS[setting.kind].is_variable:
            env[setting.target] = setting.text
        else:
            job.update(workload_for(job.to_dict()).with_settings([setting], settings.program).manifest)
    for role in replica_specs(job):
        for name, text in env.items():
            job.set_env(name, text, role)
    return job


def annotation_value_extractor(log_path: str | os.PathLike[str], job: PyTorchJob) -> float:
    """The value of the annotation's objective in a log."""
    objective = annotation_settings(job.to_dict()).objective
    if not (objective.name or objective.regex):
        raise InputError("The job has no objective.", f"Give it a name or a regex in {CONFIG_ANNOTATION}.")
    reducer = Reducer("median" if objective.selector == "steady" else objective.selector or "last")
    reader = LogReader(objective.name or "value", objective.regex)
    try:
        with open(log_path, "rb") as log:
            for reading in chain.from_iterable(reader.read(iter(lambda: log.read(_CHUNK_BYTES), b""))):
                reducer.add(reading.value)
    except OSError as error:
        raise unreadable(log_path, error) from error
    if reducer.value is None:
        raise InputError(f"Nothing in {log_path} matches '{objective.regex or objective.name}'.")
    return reducer.value


def _suggest(trial: optuna.Trial, knob: Knob) -> Value:
    space = knob.space
    if isinstance(space, Choices):
        choice = trial.suggest_categorical(knob.name, space.values)
        assert choice is not None
        return choice
    if isinstance(space, IntRange):
        return trial.suggest_int(knob.name, space.low, space.high, step=space.step, log=space.log)
    return trial.suggest_float(knob.name, space.low, space.high, log=space.log)
