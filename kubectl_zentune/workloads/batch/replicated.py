"""How the JobSet controller names and labels what it makes."""

from collections.abc import Iterable

from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods import validation
from kubectl_zentune.workloads.batch.jobs import INDEX_LABEL, BatchJob, index_of, marks_of

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
_JOB_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"
_JOB_INDEX_LABEL = "jobset.sigs.k8s.io/job-index"


def replica_of(pod: Manifest, training: Iterable[BatchJob]) -> str | None:
    marks = marks_of(pod)
    for job in training:
        if job.name == marks.get(_JOB_LABEL):
            earlier = (as_count(marks.get(_JOB_INDEX_LABEL)) or 0) * job.pods
            return f"{job.name}-{earlier + index_of(pod)}"
    return None


def pod_marks(job_set: str, jobs: Iterable[BatchJob], name: str, number: int) -> dict[str, str]:
    """The labels and annotations of this pod among all of the replicated job's."""
    job = next(job for job in jobs if job.name == name)
    copy, index = divmod(number, job.pods)
    return {
        NAME_LABEL: job_set,
        _JOB_LABEL: job.name,
        _JOB_INDEX_LABEL: str(copy),
        INDEX_LABEL: str(index),
        "jobset.sigs.k8s.io/replicatedjob-replicas": str(job.copies),
        "jobset.sigs.k8s.io/coordinator": "127.0.0.1",  # these pods meet on loopback
    }


def name_limit(jobs: Iterable[BatchJob], spec: Manifest) -> int:
    """JobSet allows 63 characters in `<name>-<replicated job>-<job index>-<pod index>-<5 random>`."""
    endings = [f"-{job.name}-{max(job.copies - 1, 0)}-{job.pods - 1}-xxxxx" for job in jobs]
    endings += [f"-{name}" for name in own_claims(spec)]
    return 63 - max(map(len, endings))


def own_claims(spec: Manifest, *, only_retained: bool = False) -> list[str]:
    """The claims that the controller makes for each JobSet, named `<claim>-<name>`."""
    return [
        str(dig(template, "metadata", "name"))
        for policy in validation.mappings(spec.get("volumeClaimPolicies"), "volumeClaimPolicies")
        if not only_retained or dig(policy, "retentionPolicy", "whenDeleted") == "Retain"
        for template in validation.mappings(policy.get("templates"), "volumeClaimPolicies.templates")
    ]
