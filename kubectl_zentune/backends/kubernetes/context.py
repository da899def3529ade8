"""What the trials of one study share, and what the parts of one attempt at a trial do."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.backends.kubernetes.namespace_cache import TrialView
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import retry_until_answered
from kubectl_zentune.kube.objects import labels_of, selected_labels, uid_of
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Emit, Waiting
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest
from kubectl_zentune.workloads.base import Workload

T = TypeVar("T")


@dataclass
class BackendContext:
    cluster: Cluster
    namespace: str
    study_id: str
    kind: type[Workload]
    keep_trials: bool
    monitor: CapacityMonitor | None  # if trials wait until all of their pods fit
    may_have_quota: bool = True  # until `check` has seen that there is none
    closing: threading.Event = field(default_factory=threading.Event)  # outages are no longer waited out
    # The jobs that may exist and are not to be kept. Each has a selector for its pods, and one to list them
    # by, which many jobs may share.
    doomed: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def study_labels(self) -> str:
        return f"{STUDY_LABEL}={self.study_id}"

    def find_job(self, name: str) -> Manifest | None:
        return self.cluster.find(self.kind.resource, self.namespace, name)

    def delete_job(self, job: Manifest) -> None:
        self.cluster.delete(self.kind.resource, self.namespace, job["metadata"]["name"], uid_of(job))

    def monitor_for(self, trial: Workload) -> CapacityMonitor | None:
        """Kueue decides when its own jobs run, and may do so on nodes that do not exist yet."""
        return None if trial.queue() else self.monitor

    def demand_of(self, trial: Workload) -> Demand:
        return Demand.of(trial.pod_sets(), self.namespace, selected_labels(trial.pod_selector()))

    def is_ours(self, job: Manifest) -> bool:
        return labels_of(job).get(STUDY_LABEL) == self.study_id


class Attempt:
    def __init__(self, study: BackendContext, run: TrialRun, emit: Emit, *, adopt: bool) -> None:
        self.study, self.run, self.emit, self.adopt = study, run, emit, adopt
        self.view = TrialView(study.cluster, study.namespace, study.study_id, run.workload, adopt)
        self.stopping = threading.Event()
        self.told: Waiting | None = None

    def tell(self, waiting: Waiting | None) -> None:
        """Emit a wait only when it differs from the last. None ends a hold."""
        if waiting is None and self.told and self.told.held:
            waiting = Waiting(self.run.job, "The cluster is running it.")
        if waiting and waiting != self.told:
            self.told = waiting
            self.emit(waiting)

    def tell_outage(self, error: ClusterError) -> None:
        # A webhook that is down answers 500 for as long as it likes, so the start timeout must run.
        held = "webhook" not in error.message
        self.tell(Waiting(self.run.job, error.message, "timeout" if held else "rejected", held))

    def insist(self, call: Callable[[], T]) -> T:
        """Waits out an outage. Raises CancelledError if the trial is stopped meanwhile."""
        return retry_until_answered(call, self.stopping, self.tell_outage)
