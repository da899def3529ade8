"""Builds a trial from a job of any kind: its identity, and the edits that keep it from doing harm."""

import hashlib
import re
from dataclasses import replace

from kubectl_zentune.isolation.pod_groups import MIN_MEMBER, is_in_gang
from kubectl_zentune.isolation.priority import set_priority
from kubectl_zentune.isolation.volumes import check_protection
from kubectl_zentune.model.jobs.manifests import section
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.jobs.trial import SafetyNotes, TrialIdentity
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods.carried_files import carry_file
from kubectl_zentune.pods.config_maps import carry_edited_files
from kubectl_zentune.workloads import metadata
from kubectl_zentune.workloads.base import Workload


def trial_name(job: Workload, study: str, study_id: str, number: int, attempt: int = 0) -> str:
    """A DNS-1035 label that fits the job's limits, and differs for each study id, number and attempt."""
    mark = hashlib.sha256(study_id.encode()).hexdigest()[:6]
    ending = f"-{mark}-{number}r{attempt}" if attempt else f"-{mark}-{number}"
    stem = re.sub(r"[^a-z0-9]+", "-", study.lower()).strip("-")
    stem = stem if stem[:1].isalpha() else f"trial-{stem}"
    return stem[: job.name_limit() - len(ending)].rstrip("-") + ending


def sample_identity(job: Workload) -> TrialIdentity:
    """For a trial that is only looked at."""
    return TrialIdentity(trial_name(job, "trial", "", 0), job.name, None, "", 0, {})


def as_trial(
    job: Workload, identity: TrialIdentity, protection: Protection, program: str | None = None
) -> Workload:
    """The last step in building a trial."""
    manifest, _ = _build(job, identity, protection, program)
    return job.with_manifest(manifest)


def safety_notes(
    job: Workload, protection: Protection, program: str | None = None, local_folder: str | None = None
) -> SafetyNotes:
    """What is done to its trials, which start in `local_folder` if they run on this machine.

    Raises InputError where `as_trial` would refuse.
    """
    _, notes = _build(job, replace(sample_identity(job), local_folder=local_folder), protection, program)
    if local_folder:
        return notes
    if job.with_deadline(1):
        return notes.and_also(
            protected=["The cluster ends a trial that outlives this process and its limit."]
        )
    return notes.and_also(
        unprotected=[
            f"This {job.resource.kind} takes no deadline. If this process is killed, its trial runs on "
            "until `clean` or a resume."
        ]
    )


def _build(
    source: Workload, identity: TrialIdentity, protection: Protection, program: str | None
) -> tuple[Manifest, SafetyNotes]:
    source.require_references()
    clone = _with_files_carried(source.clone(), program)
    check_protection((each.pod for each in clone.templates()), protection)
    hosts = clone.hosts(identity.source, identity.name)
    hosts = replace(hosts, source_namespace=source.metadata.get("namespace"), namespace=identity.namespace)
    job = clone.with_manifest(clone.manifest | {"spec": clone.trial_spec(hosts)})
    manifest, notes = job.isolated(identity, protection, hosts, program)
    manifest["metadata"] = metadata.trial_metadata(manifest["metadata"], identity, job.dropped_annotations)
    if not identity.local_folder and any(
        is_in_gang(each.template, job.references) for each in job.templates()
    ):
        notes = _with_own_gang(job.with_manifest(manifest), notes)
    priority = set_priority(job.with_manifest(manifest).priority_settings(), protection)
    return manifest, notes.and_also(priority.protected, priority.unprotected)


def _with_own_gang(trial: Workload, notes: SafetyNotes) -> SafetyNotes:
    """Changes `trial`. Pods that start in part would hold their GPUs for nothing."""
    owners = trial.pod_owners()
    for owner, pods in owners:
        section(owner, "annotations")[MIN_MEMBER] = str(pods)
    if owners:
        return notes.and_also(
            protected=["The pods of each of a trial's Jobs start together, as a gang of their own."]
        )
    words = "Trials leave the job's pod group, so their pods start together only if the operator makes one."
    return notes.and_also(unprotected=[words])


def _with_files_carried(job: Workload, program: str | None) -> Workload:
    """The job whose pods bring the edits to its files along, so that no ConfigMap need change."""
    job = job.with_pods(lambda each: carry_edited_files(each.template, job.references))
    return job.with_copies(program, lambda pod, *file: carry_file(pod.template, pod.container, *file))
