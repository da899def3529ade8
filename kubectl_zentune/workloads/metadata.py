"""Names, labels and annotations: what a clone drops, and what a trial gets."""

import re
from collections.abc import Iterable

from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import (
    CONFIG_ANNOTATION,
    CREATED_BY_ANNOTATION,
    STUDY_LABEL,
    TRIAL_LABEL,
    Manifest,
)
from kubectl_zentune.model.jobs.trial import TrialIdentity

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
# The Training Operator makes a Service for each pod, and none of those can select a trial.
NOT_OF_A_REPLICA = "!training.kubeflow.org/job-name"
_GENERATED_SUFFIX = 5  # the characters that the API server adds to a generateName

# Written by kubectl, a GitOps tool, a pipeline or an admission controller, about one object.
_NOT_THE_AUTHORS = re.compile(
    r"kubectl\.kubernetes\.io/last-applied-configuration|app\.kubernetes\.io/(instance|managed-by)"
    r"|([\w.-]+\.)?(argoproj\.io|helm\.sh|fluxcd\.io|kapp\.k14s\.io|config\.k8s\.io|configsync\.gke\.io"
    r"|configmanagement\.gke\.io|objectset\.rio\.cattle\.io|applyset\.kubernetes\.io|tekton\.dev)/.*"
    r"|(pipelines|katib)\.kubeflow\.org/.*|pipeline/runid|workload\.codeflare\.dev/appwrapper"
    r"|training\.kubeflow\.org/(operator-name|job-name|replica-type|replica-index|job-role)"
    r"|kueue\.x-k8s\.io/(prebuilt-workload-name|multikueue-.*|podset|local-queue-name|cluster-queue-name"
    r"|workload|workload-slice-name|trainjob-override-idx)"
    r"|batch\.kubernetes\.io/.*|controller-uid"
    r"|autoscaling\.x-k8s\.io/(consume-provisioning-request|provisioning-class-name)"
    rf"|{STUDY_LABEL}|{TRIAL_LABEL}|{CREATED_BY_ANNOTATION}"
)


def authored_marks(metadata: Manifest) -> Manifest:
    """The metadata without the labels and annotations that tools put there."""
    cleaned = dict(metadata)
    for key in ("labels", "annotations"):
        marks = metadata.get(key) or {}
        cleaned[key] = {name: value for name, value in marks.items() if not _NOT_THE_AUTHORS.fullmatch(name)}
        if not cleaned[key]:
            del cleaned[key]
    return cleaned


def authored_metadata(metadata: Manifest) -> Manifest:
    """A job's metadata, built afresh: no owner, no server field."""
    keys = ("name" if metadata.get("name") else "generateName", "namespace", "labels", "annotations")
    return authored_marks({key: metadata[key] for key in keys if metadata.get(key)})


def trial_metadata(metadata: Manifest, identity: TrialIdentity, dropped: Iterable[str]) -> Manifest:
    authored = authored_metadata(metadata)
    annotations = authored.get("annotations") or {}
    for name in (CONFIG_ANNOTATION, *dropped):
        annotations.pop(name, None)
    return {
        "name": identity.name,
        **({"namespace": identity.namespace} if identity.namespace else {}),
        "labels": (authored.get("labels") or {}) | identity.labels,
        "annotations": annotations | {CREATED_BY_ANNOTATION: "PyTorchJobTuner"},
    }


def export_metadata(metadata: Manifest, name: str, limit: int) -> Manifest:
    """With a `generateName` from which the server makes a name of at most `limit` characters."""
    rest = authored_metadata(metadata | {"name": None, "generateName": None})
    return {"generateName": name[: limit - _GENERATED_SUFFIX - 1].rstrip("-") + "-", **rest}


def queue_of(manifest: Manifest) -> str | None:
    marks = [dig(manifest, "metadata", key, QUEUE_LABEL) for key in ("labels", "annotations")]
    return next(filter(None, marks), None)
