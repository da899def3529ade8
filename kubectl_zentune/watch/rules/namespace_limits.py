"""Keeps a job that is sent to another namespace away from that namespace's secrets and data."""

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.watch.rules.manifest_changes import FieldPath, changes, leaves
from kubectl_zentune.workloads.base import Workload

_FREE_TEXT = {"labels", "annotations", "nodeSelector", "matchLabels", "requests", "limits"}
_GUARDED = {
    "persistentVolumeClaim": "a claim",
    "resourceClaims": "a claim",
    "dataSource": "a claim",
    "dataSourceRef": "a claim",
    "hostPath": "a hostPath",
    "serviceAccount": "a service account",
    "serviceAccountName": "a service account",
    "serviceAccountToken": "a service account",
    "privileged": "the host's rights",
    "hostPID": "the host's rights",
}


def check_foreign_namespace(
    job: Workload, namespace: str, source: Workload, with_rule_patches: Workload
) -> None:
    """What the rule's own patches add to `source` is the administrator's choice, and so it passes."""
    granted = changes(_exposed(source), _exposed(with_rule_patches))
    for path, value in leaves(_exposed(job)):
        what = _guarded(path, value)
        if what and granted.get(path) != value:
            raise _refusal(f"{what} ({'.'.join(path[-4:])})", namespace)
    for reference in job.wanted_references():
        if reference.required and reference.name and reference.resource.namespaced:
            raise _refusal(f"the {reference.resource.kind} {reference.name}", namespace)


def _exposed(job: Workload) -> dict[str, object]:
    """The pods too, since a runtime may add to what the manifest says."""
    return {"pods": {each.name: each.pod for each in job.pod_sets()}, "spec": job.manifest["spec"]}


def _guarded(path: FieldPath, value: object) -> str | None:
    keys = [step for step in path if type(step) is str]  # not the names of list items
    if not value or (keys[-1] in ("serviceAccount", "serviceAccountName") and value == "default"):
        return None  # a pod gets that account whether it names it or not
    for key in keys:
        if key in _FREE_TEXT:
            break
        what = "a Secret" if "secret" in key.lower() else _GUARDED.get(key)
        if what:
            return what
    return None


def _refusal(what: str, namespace: str) -> InputError:
    return InputError(
        f"The job names {what}, and its trials would run in the namespace {namespace}, among others' data.",
        "Whoever runs `kubectl zentune watch` can set trust_jobs: true, or drop submit_namespace.",
    )
