"""Makes a trial ready for the backend: its job is built, and stored before anything is created."""

from __future__ import annotations

import json

import optuna

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.knobs.resources import requested
from kubectl_zentune.logs.probe.length import counts_in_files
from kubectl_zentune.model.guard import metrics_of
from kubectl_zentune.model.jobs.manifests import container_named, dig
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.storage.folders import MANIFEST_FILE, trial_folder
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study.trials.builder import TrialBuilder
from kubectl_zentune.workloads.base import Workload

CONVERTED_FILE = "converted.json"  # a hook's output, so that a retry or a confirmation runs the same job


class Submitter:
    def __init__(self, store: StudyStore, hooks: Hooks) -> None:
        self._store = store
        self._hooks = hooks
        self._built_from = store.facts
        self._latest_builder = TrialBuilder(store.name, store.facts)

    @property
    def _builder(self) -> TrialBuilder:
        """The study's facts grow as its baseline runs."""
        if self._built_from is not self._store.facts:
            self._built_from = self._store.facts
            self._latest_builder = TrialBuilder(self._store.name, self._store.facts)
        return self._latest_builder

    def search_job(self, trial: optuna.Trial) -> Workload:
        job = self._builder.converted(trial, trial.params, self._hooks)
        if self._hooks.convert:
            self._store.write_manifest(trial.number, CONVERTED_FILE, job.manifest)
        return job

    def job_of(self, record: TrialRecord) -> Workload:
        job = self._builder.tuned(record.params)
        if not self._hooks.convert or record.is_unchanged_job:
            return job
        origin = record.number if record.repeats is None else record.repeats
        with storage_errors(self._store.folder):
            stored = (trial_folder(self._store.folder, origin) / CONVERTED_FILE).read_text()
        return job.with_manifest(json.loads(stored))  # `job` has its files

    def stored_run(self, record: TrialRecord, job: Workload, deadline: int) -> TrialRun:
        trial = self._builder.finished(job, record, deadline)
        record.job = trial.name
        _note_resources(record, job, is_of_cost=self._store.facts.plan.cheapest is not None)
        self._store.write_manifest(record.number, MANIFEST_FILE, trial.manifest)
        self._store.save(record)
        folder = trial_folder(self._store.folder, record.number)
        plan, probe = self._store.facts.plan, self._builder.probe_settings(record)
        counts = counts_in_files(job.program_view(plan.program)) if probe else {}
        guarded = metrics_of(plan.guards)
        return TrialRun(trial, folder, plan.objective, probe=probe, guarded=guarded, counts_in_files=counts)


def _note_resources(record: TrialRecord, job: Workload, *, is_of_cost: bool) -> None:
    """A limit is that of the largest training container, and there is none if one has none."""
    sets = [each for each in job.computing_sets() if each.replicas]
    asked = [container_named(each.pod, each.container).get("resources") for each in sets]
    limits = [quantity(dig(each, "limits", "memory")) for each in asked]
    if is_of_cost:  # a pod that uses more than it requests is the first to be evicted
        limits = [limit or requested(each, "memory") for limit, each in zip(limits, asked, strict=True)]
    record.requested = requested_by(job)
    record.cpu_request = float(max((requested(each, "cpu") for each in asked), default=0)) or None
    record.memory_limit = int(max(filter(None, limits))) if limits and all(limits) else None
