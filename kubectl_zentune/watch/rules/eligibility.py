"""Judges a live job by the rules: for the queue, again when its turn comes, and for a dry run."""

from __future__ import annotations

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import NotServedError, UnusableError, before_any_trial, is_denial
from kubectl_zentune.kube.pod_status import labels_of
from kubectl_zentune.lookup.references import resolve_references
from kubectl_zentune.model.errors import ClusterError, ZentuneError
from kubectl_zentune.model.jobs.pods import CREATED_BY_ANNOTATION, STUDY_LABEL, Manifest, Resource
from kubectl_zentune.watch.rules import job_checks
from kubectl_zentune.watch.rules.rules import RuleSet, WatchRule
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import kind_named

_ROLE_HINT = "Check -n and -A, or ask for this right. examples/role-watch.yaml lists all that is needed."

_THIS_START = secrets.token_hex(8)  # rules and rights may differ after a restart, so a skip is judged again


@dataclass(frozen=True)
class AcceptedJob:
    rule: WatchRule
    job: Workload  # with its references
    settings: Settings
    size: job_checks.StudySize
    warnings: list[str]


def version_of(job: Manifest) -> str:
    """Differs when a job has changed in a way that could change what is decided about it."""
    metadata = job["metadata"]
    phase = kind_named(job["kind"])(job).state().phase
    parts = [
        _THIS_START,
        *map(metadata.get, ("generation", "labels", "annotations")),
        phase == "failed",
        phase == "suspended",
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def rule_for(job: Manifest, rule_set: RuleSet) -> WatchRule | None:
    metadata = job["metadata"]
    is_trial = STUDY_LABEL in labels_of(job) or CREATED_BY_ANNOTATION in (metadata.get("annotations") or {})
    if is_trial or "deletionTimestamp" in metadata or kind_named(job["kind"])(job).parent():
        return None
    return rule_set.first_match(job)


def judge(job: Manifest, rule: WatchRule, cluster: Cluster) -> AcceptedJob | Literal["suspended"]:
    """Raises what `explain` explains, or an outage."""
    workload = kind_named(job["kind"])(job)
    settings, warnings = job_checks.settings_of(workload, rule)
    if workload.state().phase == "suspended":
        return "suspended"
    workload = resolve_references(workload, (), cluster, job["metadata"]["namespace"])
    patched = job_checks.check_limits(workload, rule, settings)
    waits_in = (
        (settings.submit_namespace or job["metadata"]["namespace"]) if settings.wait_resources else None
    )
    size = job_checks.size_of(workload, patched, job_checks.outline(settings, rule), waits_in)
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
