"""From what a study is asked for and given, to its record and its first trial."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from optuna.samplers import BaseSampler

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.lookup.references import read_priority_classes
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Order, TrialRecord
from kubectl_zentune.planning.checks import first_point
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.record import BackendName, RunLocation, Source, StudyRecord
from kubectl_zentune.study.trials.builder import TrialBuilder
from kubectl_zentune.workloads.base import Workload

if TYPE_CHECKING:
    from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
    from kubectl_zentune.kube.cluster import Cluster


@dataclass(frozen=True)
class Request:
    source: Workload
    settings: Settings
    backend: BackendName = "kubernetes"
    study: str | None = None
    keep_trials: bool = False
    file: str | None = None
    more_files: Sequence[str] = ()
    allow_repeats: bool = False
    default_trials: int = Plan.default_trials
    baseline_only: bool = False
    start_from: str | None = None  # a study's name or folder


@dataclass(frozen=True)
class Inputs:
    """None of these is stored: they are connections, the user's code, or may hold Secrets."""

    cluster: Cluster | None = None  # None for the local backend, and for a dry run that needs no cluster
    hooks: Hooks = field(default_factory=Hooks)
    documents: Sequence[Manifest] = ()  # of the source's file
    sampler: BaseSampler | None = None
    capacity: CapacityMonitor | None = None  # shared by studies that wait side by side


def record_for(request: Request, inputs: Inputs, plan: Plan | None = None) -> tuple[Path, StudyRecord]:
    """The folder and the record of a study that does not exist yet."""
    source, settings, cluster, hooks = request.source, request.settings, inputs.cluster, inputs.hooks
    if plan is None:
        plan = make_plan(source, settings, hooks, baseline_only=request.baseline_only)
    plan = with_priority_classes(plan, source, inputs)
    if "$" in source.name:
        raise InputError(
            f"The job's name, '{source.name}', holds a placeholder.",
            "Fill in the template first, as in `envsubst < FILE | kubectl zentune tune -f - ...`.",
        )
    study_id = secrets.token_hex(8)
    name = request.study or f"{source.name}-{study_id[:5]}"
    folders.check_study_name(name)
    namespace = settings.submit_namespace or source.metadata.get("namespace")
    if cluster and not namespace:
        namespace = cluster.namespace
    config_maps = [document for document in inputs.documents if document.get("kind") == "ConfigMap"]
    facts = StudyRecord(
        study_id=study_id,
        created_at=time.time(),
        source=Source(
            source.manifest,
            source.references,
            config_maps if request.backend == "local" else [],
            request.file,
            list(request.more_files),
            [str(dig(config_map, "metadata", "name")) for config_map in config_maps],
        ),
        plan=replace(plan, allow_repeats=request.allow_repeats, default_trials=request.default_trials),
        site=RunLocation(
            backend=request.backend,
            server=cluster.server if cluster else None,
            context=cluster.context if cluster else None,
            namespace=namespace or None,
            keep_trials=request.keep_trials,
            wait_resources=bool(settings.wait_resources),
        ),
        hooks_file=hooks.file,
    )
    return folders.state_folder(settings.output_dir) / name, facts


def with_priority_classes(plan: Plan, source: Workload, inputs: Inputs) -> Plan:
    """Most jobs name no class, and then the cluster is not asked."""
    is_named = patched_clone(source, plan.patches).priority_settings().names_a_class
    if not inputs.cluster or not (is_named or plan.protection.priority_class or plan.open_ended):
        return plan
    protection = replace(plan.protection, classes=read_priority_classes(inputs.cluster))
    return replace(plan, protection=protection)


def first_trial(name: str, facts: StudyRecord, hooks: Hooks) -> Workload:
    """The first search trial's job, made without a trace."""
    plan, builder = facts.plan, TrialBuilder(name, facts)
    number, point = int(plan.baseline), first_point(plan) if plan.knobs else {}
    job, more = hooks.sample_job(plan, builder.tuned(point), builder.name(number), facts.source.manifest)
    return builder.finished(job, TrialRecord(number, Order("search", point | more)))
