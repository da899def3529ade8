"""What the trials of one study share."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.backends.kubernetes.namespace_cache import NamespaceView
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.pod_status import labels_of, selected_labels, uid_of
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest, Resource
from kubectl_zentune.workloads.base import Workload


@dataclass
class BackendContext:
    cluster: Cluster
    namespace: str
    study_id: str
    kind: type[Workload]
    keep_trials: bool
    view: NamespaceView
    monitor: CapacityMonitor | None  # if trials wait until all of their pods fit
    may_have_quota: bool = True  # until `check` has seen that there is none
    closing: threading.Event = field(default_factory=threading.Event)  # outages are no longer waited out

    @property
    def study_labels(self) -> str:
        return f"{STUDY_LABEL}={self.study_id}"

    def find_job(self, name: str) -> Manifest | None:
        return self.cluster.find(self.kind.resource, self.namespace, name)

    def monitor_for(self, trial: Workload) -> CapacityMonitor | None:
        """Kueue decides when its own jobs run, and may do so on nodes that do not exist yet."""
        return None if trial.queue() else self.monitor

    def demand_of(self, trial: Workload) -> Demand:
        return Demand.of(trial.pod_sets(), self.namespace, selected_labels(trial.pod_selector()))

    def is_ours(self, job: Manifest) -> bool:
        return labels_of(job).get(STUDY_LABEL) == self.study_id


def owned_by(job: Manifest, trial: Workload) -> list[tuple[Resource, Manifest]]:
    """The trial's other objects, ready to create. `job` is the server's copy of it."""
    owner = {"apiVersion": trial.resource.api_version, "kind": trial.resource.kind, "name": trial.name}
    marks = {
        "labels": {STUDY_LABEL: labels_of(job).get(STUDY_LABEL)},
        "ownerReferences": [owner | {"uid": uid_of(job)}],
    }
    objects = []
    for resource, manifest in trial.owned_objects():
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        objects.append((resource, kind | manifest | {"metadata": manifest["metadata"] | marks}))
    return objects
