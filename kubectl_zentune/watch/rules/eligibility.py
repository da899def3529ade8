"""Judges a live job by the rules: for the queue, again when its turn comes, and for a dry run."""

import hashlib
import re
import secrets
from dataclasses import dataclass, replace
from typing import Literal

from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.config.loading import annotation_settings, annotation_warnings
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import NotServedError, UnusableError, before_any_trial, is_denial
from kubectl_zentune.kube.objects import labels_of
from kubectl_zentune.lookup.references import resolve_references
from kubectl_zentune.model.errors import ClusterError, InputError, ZentuneError
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.jobs.pods import (
    CONFIG_ANNOTATION,
    CREATED_BY_ANNOTATION,
    STUDY_LABEL,
    Manifest,
    Resource,
)
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.cost import most_runs
from kubectl_zentune.watch.estimates import DEFAULT_GUESS
from kubectl_zentune.watch.rules.annotation_limits import check_annotation
from kubectl_zentune.watch.rules.namespace_limits import check_foreign_namespace
from kubectl_zentune.watch.rules.rules import DEFAULT_TRIALS, RuleSet, WatchRule
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import kind_named

_ROLE_HINT = "Check -n and -A, or ask for this right. examples/role-watch.yaml lists all that is needed."

_THIS_START = secrets.token_hex(8)  # rules and rights may differ after a restart, so a skip is judged again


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


@dataclass(frozen=True)
class AcceptedJob:
    rule: WatchRule
    job: Workload  # with its references
    settings: Settings
    size: StudySize
    warnings: list[str]


def version_of(job: Manifest) -> str:
    """Differs when a job has changed in a way that could change what is decided about it."""
    metadata = job["metadata"]
    phase = kind_named(job["kind"])(job).state().phase
    said = map(metadata.get, ("generation", "labels", "annotations"))
    parts = [_THIS_START, *said, phase == "failed", phase == "suspended"]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def rule_for(job: Manifest, rule_set: RuleSet) -> WatchRule | None:
    metadata = job["metadata"]
    is_trial = STUDY_LABEL in labels_of(job) or CREATED_BY_ANNOTATION in (metadata.get("annotations") or {})
    if is_trial or "deletionTimestamp" in metadata or kind_named(job["kind"])(job).parent():
        return None
    return rule_set.first_match(job)


def judge(job: Manifest, rule: WatchRule, cluster: Cluster) -> AcceptedJob | Literal["suspended"]:
    """Raises what `explain` explains, or an outage."""
    workload, namespace = kind_named(job["kind"])(job), job["metadata"]["namespace"]
    settings, warnings = settings_of(workload, rule)
    if workload.state().phase == "suspended":
        return "suspended"
    workload = resolve_references(workload, (), cluster, namespace)
    patched = check_limits(workload, rule, settings)
    waits_in = (settings.submit_namespace or namespace) if settings.wait_resources else None
    size = size_of(workload, patched, _outline(settings, rule), waits_in)
    return AcceptedJob(rule, workload, settings, size, warnings)


def may_pass(error: Exception) -> bool:
    """Whether the same thing is worth trying again later."""
    return isinstance(error, ClusterError) and (error.status in (0, 401, 429) or error.status >= 500)


def explain(error: Exception) -> str:
    """Any job may be malformed in a way that nothing foresaw, and it must not stop the others."""
    if isinstance(error, ZentuneError):
        return f"{error.message} {error.hint}".strip()
    return f"It could not be handled ({type(error).__name__}: {error}). Check the job and its annotation."


def hint_for(error: ClusterError) -> str:
    """A watcher that lacks a right needs another role than `tune` does."""
    return _ROLE_HINT if error.status == 403 and is_denial(error) else error.hint


def served_kinds(
    cluster: Cluster, rule_set: RuleSet, namespace: str | None
) -> tuple[list[Resource], list[str]]:
    """The rules' kinds that the cluster has, with a warning for each other. Raises if none can be listed."""
    served, missing = [], []
    for kind in rule_set.kinds:
        try:
            with before_any_trial():
                next(cluster.pages(kind_named(kind).resource, namespace, field_selector="metadata.name=-"))
            served.append(kind_named(kind).resource)
        except NotServedError as error:
            missing.append(error)
        except UnusableError as error:
            raise UnusableError(error.message, hint_for(error), error.status) from error
    if not served:
        raise missing[0]
    return served, [error.message for error in missing]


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


def _outline(settings: Settings, rule: WatchRule) -> Plan:
    """As much of a plan as sizing needs. The real one waits for the study's turn."""
    said = settings.model_dump(include={"n_trials", "budget", "baseline", "confirm"}, exclude_none=True)
    return Plan(knobs=settings.variables, open_ended=rule.converts, default_trials=DEFAULT_TRIALS, **said)


def size_of(job: Workload, patched: Workload, plan: Plan, waits_in: str | None) -> StudySize:
    """`waits_in` is the namespace of trials that wait for capacity."""
    demand = Demand.of(patched.pod_sets(), waits_in or "")
    # Presets pick their knobs when the study's turn comes.
    trials = sum(most_runs(replace(plan, open_ended=plan.open_ended or not plan.knobs)).values())
    own_time = job.run_seconds()
    containers = (each for pod_set in patched.pod_sets() for each in pod_set.pod["containers"])
    programs = [(each.get("image"), each.get("command"), each.get("args")) for each in containers]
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
