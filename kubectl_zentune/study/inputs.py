"""What a study is given each time that it starts, and the backend that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from optuna.samplers import BaseSampler

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.storage.record import StudyRecord

if TYPE_CHECKING:
    from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
    from kubectl_zentune.kube.cluster import Cluster


@dataclass(frozen=True)
class Inputs:
    """None of these is stored: they are connections, the user's code, or may hold Secrets."""

    cluster: Cluster | None = None  # None for the local backend, and for a dry run that needs no cluster
    hooks: Hooks = field(default_factory=Hooks)
    documents: Sequence[Manifest] = ()  # of the source's file
    sampler: BaseSampler | None = None
    capacity: CapacityMonitor | None = None  # shared by studies that wait side by side


def backend_for(facts: StudyRecord, inputs: Inputs) -> Backend:
    # Imported late: a local study does not pay for the Kubernetes client.
    if facts.site.backend == "local":
        from kubectl_zentune.backends.local.backend import LocalBackend

        others = [document for document in inputs.documents if document.get("kind") != "ConfigMap"]
        return LocalBackend([*facts.source.config_maps, *others])
    from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend

    assert inputs.cluster is not None and facts.site.namespace
    kind = type(facts.source.workload())
    site = facts.site
    monitor = inputs.capacity if site.wait_resources else None
    sizes_vary = facts.plan.open_ended or any(KNOB_KINDS[knob.kind].changes_spec for knob in facts.plan.knobs)
    return KubernetesBackend(
        inputs.cluster,
        facts.site.namespace,
        facts.study_id,
        kind,
        keep_trials=site.keep_trials,
        wait_resources=site.wait_resources,
        monitor=monitor,
        sizes_vary=sizes_vary,
    )
