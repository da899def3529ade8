"""A TrainJob's copies: the clean clone, the trial, and the job that `export` prints."""

from __future__ import annotations

from kubectl_zentune.isolation.rendezvous import Hosts, with_hosts_renamed
from kubectl_zentune.isolation.volumes import check_protection
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.manifests import dig
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.trial import TrialIdentity
from kubectl_zentune.pods import validation
from kubectl_zentune.pods.metadata import (
    authored_metadata,
    export_metadata,
    label_variable,
    queue_of,
    trial_metadata,
)
from kubectl_zentune.workloads.base import IsolatedTrial
from kubectl_zentune.workloads.trainjob.isolation import RuntimeIsolation
from kubectl_zentune.workloads.trainjob.knobs import with_container
from kubectl_zentune.workloads.trainjob.overrides import add_overrides, authored_spec
from kubectl_zentune.workloads.trainjob.resolved import ResolvedTrainJob
from kubectl_zentune.workloads.trainjob.versions import API_VERSION

JOB_NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
_DEFAULT_MANAGER = "trainer.kubeflow.org/trainjob-controller"


def name_limit(view: ResolvedTrainJob) -> int:
    """JobSet wants 63 characters at most in `<job>-<replicated job>-<job index>-<pod index>-<5 random>`."""
    endings = [f"-{job.name}-{max(job.jobs - 1, 0)}-{(job.pods or 1) - 1}-xxxxx" for job in view.jobs]
    return 63 - max(map(len, endings + [f"-{name}" for name in own_claims(view)]))


def own_claims(view: ResolvedTrainJob, *, only_retained: bool = False) -> list[str]:
    """The claims that JobSet makes for each job, named `<claim>-<job>`."""
    return [
        str(dig(template, "metadata", "name"))
        for policy in validation.mappings(view.job_set.get("volumeClaimPolicies"), "volumeClaimPolicies")
        if not only_retained or dig(policy, "retentionPolicy", "whenDeleted") == "Retain"
        for template in validation.mappings(policy.get("templates"), "volumeClaimPolicies.templates")
    ]


def cloned(view: ResolvedTrainJob) -> Manifest:
    spec = authored_spec(view.manifest)
    spec.pop("suspend", None)
    if queue_of(view.manifest) or spec.get("managedBy") == _DEFAULT_MANAGER:
        spec.pop("managedBy", None)  # the server or Kueue's webhook sets it again
    metadata = authored_metadata(view.manifest.get("metadata") or {})
    return {"apiVersion": API_VERSION, "kind": "TrainJob", "metadata": metadata, "spec": spec}


def trial_of(
    source: ResolvedTrainJob, identity: TrialIdentity, protection: Protection, program: str | None
) -> IsolatedTrial:
    source.runtime.require()
    view = ResolvedTrainJob(cloned(source), source.references)
    check_protection((job.pod for job in view.jobs), protection)
    _check_priority(view, protection.priority_class)
    subdomain = dig(view.job_set, "network", "subdomain") or identity.name
    first = f"{identity.name}-{view.training()[0].name}-0-0.{subdomain}"
    namespace = dig(view.manifest, "metadata", "namespace")
    hosts = Hosts(identity.source, identity.name, _names(view), first, namespace, identity.namespace)
    isolation = RuntimeIsolation(view, identity, protection, hosts, program)
    trial = with_container(view, isolation.training_container)
    trial["metadata"] = trial_metadata(trial["metadata"], identity)
    add_overrides(trial["spec"], isolation.overrides, view.release)
    return IsolatedTrial(trial, isolation.notes())


def _check_priority(view: ResolvedTrainJob, wanted: str | None) -> None:
    if wanted and any(job.pod.get("priorityClassName") != wanted for job in view.jobs):
        raise InputError(
            f"A TrainJob cannot give its pods the priority class '{wanted}': only its runtime can.",
            "Leave --priority-class out, or let `custom_patches` set spec.runtimeRef to a runtime with it.",
        )


def exported(source: ResolvedTrainJob, name: str) -> Manifest:
    """The server picks the name, so a command that names the job's own pods must learn it at run time."""
    view = ResolvedTrainJob(cloned(source), source.references)
    renamed = with_hosts_renamed(view.container, Hosts(name, "$(TRAINJOB_NAME)", _names(view), ""))
    if renamed != view.container:
        renamed["env"] = [*(renamed.get("env") or []), label_variable("TRAINJOB_NAME", JOB_NAME_LABEL)]
    job = with_container(view, renamed)
    job["metadata"] = export_metadata(job["metadata"], name, name_limit(view))
    return job


def _names(view: ResolvedTrainJob) -> list[str]:
    return [job.name for job in view.jobs]
