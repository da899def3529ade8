"""The Backend that runs trials as jobs in one namespace of a cluster."""

import time
from collections.abc import Collection

from kubectl_zentune.backends.base import Backend, TrialRun
from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.backends.kubernetes.context import Attempt, BackendContext
from kubectl_zentune.backends.kubernetes.namespace_cache import release_watches
from kubectl_zentune.backends.kubernetes.preflight import check_room, check_trial, may_have_quota
from kubectl_zentune.backends.kubernetes.removal import confirm_gone, delete_jobs
from kubectl_zentune.backends.kubernetes.trial import ClusterTrial
from kubectl_zentune.backends.secret_values import hiding_secrets
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.errors import before_any_trial
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.events import Emit
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods.references import SECRETS
from kubectl_zentune.workloads.base import Workload

_LAST_STOP_SECONDS = 7.0  # for trials that are stopped only now to delete or keep their jobs


class KubernetesBackend(Backend):
    """The cluster connection stays the caller's to close, since studies may share one. So does a `monitor`.

    With `wait_resources` and no `monitor`, it keeps its own.
    """

    def __init__(
        self,
        cluster: Cluster,
        namespace: str,
        study_id: str,
        kind: type[Workload],
        *,
        keep_trials: bool = False,
        wait_resources: bool = False,
        monitor: CapacityMonitor | None = None,
        sizes_vary: bool = False,
    ) -> None:
        self._own_monitor = CapacityMonitor(cluster) if wait_resources and not monitor else None
        self._sizes_vary = sizes_vary
        monitor = monitor or self._own_monitor
        self._context = BackendContext(cluster, namespace, study_id, kind, keep_trials, monitor)
        self._trials: dict[str, ClusterTrial] = {}

    def check(self, trial: Workload) -> list[str]:
        with before_any_trial():
            warnings = check_trial(self._context, trial)
            try:
                warnings += check_room(self._context, trial, sizes_vary=self._sizes_vary)
            except BaseException:
                if self._own_monitor:  # no study follows, and so no `close`
                    self._own_monitor.close()
                raise
        self._context.may_have_quota = may_have_quota(self._context)
        return warnings

    def start(self, run: TrialRun, emit: Emit) -> None:
        self._begin(run, emit, adopt=False)

    def adopt(self, run: TrialRun, emit: Emit) -> None:
        self._begin(run, emit, adopt=True)

    def still_runs(self, job: str) -> bool:
        return self._trials[job].still_runs()

    def stop(self, job: str) -> None:
        trial = self._trials.get(job)
        if trial:
            trial.stop()

    def clean(self, keep: Collection[str] = ()) -> list[str]:
        jobs = [self._context.kind(job) for job in delete_jobs(self._context, lambda name: name not in keep)]
        self._context.doomed |= {job.name: (job.pod_selector(), job.pod_selector()) for job in jobs}
        return [job.name for job in jobs]

    def close(self) -> None:
        """Also removes the trials that were not stopped, and makes sure that what was removed is gone."""
        deadline = time.monotonic() + _LAST_STOP_SECONDS
        try:
            for trial in self._trials.values():
                trial.stop()
            for trial in self._trials.values():
                trial.join(max(deadline - time.monotonic(), 0.0))
        finally:
            self._context.closing.set()
            release_watches(self._context.study_id)
            if self._own_monitor:
                self._own_monitor.close()
        confirm_gone(self._context)

    def _find_secret(self, name: str) -> Manifest | None:
        try:
            return self._context.cluster.find(SECRETS, self._context.namespace, name)
        except ClusterError:
            return None  # few users may read Secrets; what looks like a credential is hidden anyway

    def _begin(self, run: TrialRun, emit: Emit, *, adopt: bool) -> None:
        emit = hiding_secrets(emit, run.workload, self._find_secret)
        self._trials = {job: trial for job, trial in self._trials.items() if trial.is_alive()}
        self._trials[run.job] = ClusterTrial(Attempt(self._context, run, emit, adopt=adopt))
        self._trials[run.job].start()
