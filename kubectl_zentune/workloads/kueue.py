"""Takes back what Kueue wrote into a job's pod templates when it admitted the job."""

from collections.abc import Sequence

from kubectl_zentune.model.jobs.manifests import copied, dig
from kubectl_zentune.model.jobs.pods import Manifest, Reference, Resource
from kubectl_zentune.pods.references import objects_of
from kubectl_zentune.workloads.metadata import authored_marks, queue_of

JOB_LABEL = "kueue.x-k8s.io/job-uid"  # on a Workload
_VERSIONS = ("kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1")  # a cluster serves one or both
WORKLOADS = [Resource(version, "Workload", "workloads") for version in _VERSIONS]
PRIORITY_CLASSES = [
    Resource(version, "WorkloadPriorityClass", "workloadpriorityclasses", namespaced=False)
    for version in _VERSIONS
]
_PLACEMENT = ("nodeSelector", "tolerations")  # a ResourceFlavor's are added unmarked


def admission_references(manifest: Manifest) -> list[Reference]:
    """The Kueue Workload of a live job, which keeps the pod templates as they were submitted."""
    uid = dig(manifest, "metadata", "uid")
    if not uid or not queue_of(manifest):
        return []
    return [
        Reference(resource, label_selector=f"{JOB_LABEL}={uid}", required=False) for resource in WORKLOADS
    ]


def submitted_pod(manifest: Manifest, pod_set: str, references: Sequence[Manifest]) -> Manifest | None:
    """A live job's pod spec from before admission, where its Workload is known."""
    for workload in objects_of(references, WORKLOADS[0]) if admission_references(manifest) else ():
        for each in dig(workload, "spec", "podSets") or []:
            if each.get("name") == pod_set.lower():
                return dig(each, "template", "spec") or {}
    return None


def authored_template(template: Manifest, submitted: Manifest | None = None) -> Manifest:
    """A copy of a pod template with no admission or GitOps state."""
    cleaned: Manifest = copied(template)
    cleaned["metadata"], pod = authored_marks(cleaned.get("metadata") or {}), cleaned["spec"]
    cleaned["metadata"].pop("creationTimestamp", None)
    gates = pod.get("schedulingGates") or []
    own = {"schedulingGates": [gate for gate in gates if not str(gate.get("name")).startswith("kueue.")]}
    if submitted is not None:
        own |= {key: copied(submitted.get(key)) for key in _PLACEMENT}
    cleaned["spec"] = {key: value for key, value in (pod | own).items() if value or key not in own}
    return {key: value for key, value in cleaned.items() if value}
