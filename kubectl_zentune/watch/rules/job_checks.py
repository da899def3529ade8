"""Decides whether a job that a rule matches can be tuned, and sizes up its study."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, replace

from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.config.loading import annotation_settings, annotation_warnings
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION, Manifest
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.cost import most_runs
from kubectl_zentune.watch.estimates import DEFAULT_GUESS
from kubectl_zentune.watch.rules.annotation_limits import check_annotation
from kubectl_zentune.watch.rules.namespace_limits import check_foreign_namespace
from kubectl_zentune.watch.rules.rules import WatchRule
from kubectl_zentune.workloads.base import Workload


@dataclass(frozen=True, slots=True)
class StudySize:
    """All that the queue keeps of a job."""

    group: str  # equal for like jobs
    guess: float  # seconds a trial, before any correction
    trials: int  # at most
    budget: float | None = None
    demand: Demand | None = None  # set if it waits for capacity
    varies: bool = False  # whether its trials may differ in size
    has_run: bool = False  # whether `guess` is the job's own run time, and not a default


def settings_of(job: Workload, rule: WatchRule) -> tuple[Settings, list[str]]:
    """The settings and their warnings, or an InputError that says why the job is skipped."""
    if any(_is_katib(owner) for owner in job.metadata.get("ownerReferences") or []):
        raise InputError("It is a trial of a Katib experiment.")
    if job.state().phase == "failed":
        raise InputError("The job has failed.", "Correct it and create it again.")
    settings, warnings = rule.over(rule.own_part(annotation_settings(job.manifest)))
    if not (settings.variables or rule.converts or rule.settings.auto or settings.cheapest):
        raise InputError(
            " ".join(["The job has no variables to tune.", *annotation_warnings(job.manifest)]),
            f"List them in the annotation {CONFIG_ANNOTATION}, or set auto: true in the rule.",
        )
    return settings, warnings


def _is_katib(owner: Manifest) -> bool:
    return owner.get("kind") == "Trial" and str(owner.get("apiVersion")).startswith("kubeflow.org/")


def check_limits(job: Workload, rule: WatchRule, settings: Settings) -> Workload:
    """Raise InputError if the job's author reaches too far. Returns the job as trials start from it."""
    job.validate()
    source = job.clone()
    base, patched = (
        source.with_manifest(apply_patch(source.manifest, each.custom_patches or {}))
        for each in (rule.over(Settings())[0], settings)
    )
    patched.validate()
    own = [knob for knob in settings.variables if knob not in rule.settings.variables]
    allowed = rule.settings.allow_paths
    variants = check_annotation(base, patched, own, settings.constraints or (), allowed, settings.program)
    if settings.submit_namespace not in (None, job.metadata["namespace"]) and not rule.settings.trust_jobs:
        for variant in variants:
            check_foreign_namespace(variant, str(settings.submit_namespace), source, base)
    return patched


def outline(settings: Settings, rule: WatchRule) -> Plan:
    """As much of a plan as sizing needs. The real one waits for the study's turn."""
    said = settings.model_dump(include={"n_trials", "budget", "baseline", "confirm"}, exclude_none=True)
    return Plan(knobs=settings.variables, open_ended=rule.converts, **said)


def size_of(job: Workload, patched: Workload, plan: Plan, waits_in: str | None) -> StudySize:
    """`waits_in` is the namespace of trials that wait for capacity."""
    demand = Demand.of(patched.pod_sets(), waits_in or "")
    # Presets pick their knobs when the study's turn comes.
    trials = sum(most_runs(replace(plan, open_ended=plan.open_ended or not plan.knobs)).values())
    own_time = job.run_seconds()
    specs = (pod_set.template["spec"] for pod_set in patched.pod_sets())
    programs = [
        (c.get("image"), c.get("command"), c.get("args")) for spec in specs for c in spec["containers"]
    ]
    # Jobs that differ only in numbers, such as a seed or a run's name, are alike.
    likeness = (re.sub(r"\d+", "0", repr(programs)), sorted(demand.totals.items()), own_time is None)
    return StudySize(
        group=hashlib.sha256(repr(likeness).encode()).hexdigest()[:16],
        guess=DEFAULT_GUESS if own_time is None else max(own_time, 1.0),
        trials=trials,
        budget=plan.budget,
        demand=demand if waits_in and not patched.queue() else None,
        varies=plan.open_ended or any(KNOB_KINDS[knob.kind].changes_spec for knob in plan.knobs),
        has_run=own_time is not None,
    )
