"""ZenithTune's hooks, and the only place that calls them.

To the rest of a study, a `job_converter` is an open-ended plan, and a `value_extractor` one more source of
its objective.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import optuna

from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.jobs.manifests import copied, dig, section
from kubectl_zentune.model.jobs.pods import CREATED_BY_ANNOTATION, Manifest
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.workloads.base import Workload

_OF_ONE_OBJECT = ("uid", "generateName", "managedFields", "resourceVersion", "creationTimestamp", "namespace")
_TRIES = 20  # a converter may prune some points on purpose


class HookError(ZentuneError):
    """A user's hook raised, or returned the wrong thing."""


class PrunedError(HookError):
    """The converter has turned a point down on purpose."""


@dataclass(frozen=True)
class Hooks:
    """The user's Python, on plain manifests. Both raise HookError; `convert` may raise TrialPruned."""

    convert: Callable[[optuna.Trial, Manifest], Manifest] | None = None
    extract: Callable[[Path, Manifest], float | None] | None = None
    file: str | None = None

    def check_same(self, plan: Plan, study: str) -> None:
        if (bool(self.convert), bool(self.extract)) != (plan.open_ended, plan.is_scored_outside):
            raise InputError(
                f"The study '{study}' began with other hooks.",
                "Give the same ones again, with --hooks FILE.py or in its rule.",
            )

    def job_for(self, trial: optuna.Trial, job: Workload, name: str, source: Manifest) -> Workload:
        """The hook may add parameters to `trial`. Raises HookError if it makes no job of them."""
        if self.convert is None:
            return job
        manifest, whole = copied(job.manifest), _whole(source)
        section(manifest, "metadata")["name"] = name
        added = _restore(manifest, whole)
        try:
            converted = self.convert(trial, manifest)
        except optuna.TrialPruned as error:
            raise PrunedError(str(error) or "job_converter pruned the trial.") from error
        for *path, key in added:  # what the hook left alone is dropped again
            holder = dig(converted, *path)
            if isinstance(holder, dict) and holder.get(key) == dig(whole, *path, key):
                holder.pop(key, None)
        return job.with_manifest(converted)

    def sample_job(self, plan: Plan, job: Workload, name: str, source: Manifest) -> tuple[Workload, Params]:
        """One that the hook makes, with the parameters that it adds. No study hears of it."""
        if self.convert is None:
            return job, {}
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(plan.seed))
        study.enqueue_trial(plan.default_params)
        for _ in range(_TRIES):
            trial = study.ask()
            try:
                return self.job_for(trial, job, name, source), trial.params
            except PrunedError:
                continue
            except HookError as error:
                raise InputError(error.message, error.hint) from error
        raise InputError(
            f"job_converter pruned {_TRIES} trials in a row.", "Narrow the space that it suggests."
        )

    def value_in(self, logs: Mapping[str, Path], trial: Manifest, source: Manifest) -> float:
        """From the first log that gives one. Scripts expect Worker 0's to come first."""
        assert self.extract
        errors = []
        for replica in sorted(logs, key=lambda name: name != "worker-0"):
            logs[replica].touch(mode=0o600)
            manifest = copied(trial)
            _restore(manifest, _whole(source))
            try:
                value = self.extract(logs[replica], manifest)
            except HookError as error:
                errors.append(error)
                continue
            if value is not None:
                return value
        raise errors[0] if errors else HookError("value_extractor returned None.")


def _whole(source: Manifest) -> Manifest:
    """Scripts for ZenithTune expect each field of the job, also those that a clone lacks."""
    metadata = {
        key: item for key, item in (source.get("metadata") or {}).items() if key not in _OF_ONE_OBJECT
    }
    whole: Manifest = copied({"metadata": metadata, "spec": source.get("spec")})
    section(whole, "metadata", "annotations")[CREATED_BY_ANNOTATION] = "PyTorchJobTuner"
    return whole


def _restore(manifest: Manifest, whole: Manifest, path: tuple[str, ...] = ()) -> list[tuple[str, ...]]:
    """Changes `manifest`. Returns the paths that it has added. Pods that a knob removed stay away."""
    added = []
    for key, value in whole.items():
        if isinstance(value, dict) and isinstance(manifest.get(key), dict):
            added += _restore(manifest[key], value, (*path, key))
        elif key not in manifest and not dig(value, "template"):
            manifest[key] = copied(value)
            added.append((*path, key))
    return added
