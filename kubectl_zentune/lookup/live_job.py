"""Read the job to be tuned, and its logs. Nothing here writes to the cluster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import TYPE_CHECKING

from kubectl_zentune.kube.errors import NotServedError, before_any_trial
from kubectl_zentune.kube.objects import PODS, created_at, start_of
from kubectl_zentune.lookup.references import resolve_references
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.model.jobs.pods import STUDY_LABEL, Manifest
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import FIRST_KINDS, KINDS, target_of

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster

_NAMES_COMPARED = 250  # one page


def fetch_workload(
    cluster: Cluster, name: str, namespace: str, kind: type[Workload] | None = None
) -> Workload:
    """The live job with its references.

    With no `kind`, it is that of the first of `FIRST_KINDS` that has this name, or else the only other.
    """
    served: list[type[Workload]] = []
    faults: list[ClusterError] = []
    found: list[Workload] = []
    with before_any_trial():
        for candidate in [kind] if kind else KINDS:
            try:
                job = candidate(cluster.get(candidate.resource, namespace, name))
            except ClusterError as error:
                if error.status not in (403, 404):
                    raise
                if error.status == 404 and not isinstance(error, NotServedError):
                    served.append(candidate)
                faults.append(error)
            else:
                found.append(job)
                if candidate in FIRST_KINDS:
                    break
        # A RayJob's submitter is a Job of the same name.
        found = [job for job in found if not job.parent()] or found
        if len(found) == 1:
            return resolve_references(found[0], (), cluster, namespace)
        if found:
            names = " or ".join(map(target_of, found))
            raise InputError(f"Several kinds of job are named '{name}'.", f"Say which: {names}.")
        if not served or faults[0].status == 403:
            raise faults[0]
    kinds = " or ".join(each.resource.kind for each in served)
    where = f"the namespace {namespace}" + (f" (context {cluster.context})" if cluster.context else "")
    hint = _hint(cluster, name, namespace, served)
    raise InputError(f"There is no {kinds} named '{name}' in {where}.", hint)


def read_logs(cluster: Cluster, workload: Workload) -> Iterator[tuple[str, Iterator[bytes]]]:
    """The logs of a live job's replicas that have run, in rank order. Each is read as it is consumed."""
    from kubectl_zentune.kube.logs import LogSource, read_log  # the client is slow to import

    namespace = workload.metadata.get("namespace") or cluster.namespace
    with before_any_trial():
        pods = list(cluster.list(PODS, namespace, workload.pod_selector()))
    pods.sort(key=created_at, reverse=True)
    by_replica: dict[str | None, list[Manifest]] = {}
    for pod in pods:
        by_replica.setdefault(workload.replica_of(pod), []).append(pod)
    for replica, container in workload.replica_containers().items():
        ran = [pod for pod in by_replica.get(replica, []) if start_of(pod, container)]
        if ran:
            yield replica, read_log(cluster, LogSource(namespace, ran[0]["metadata"]["name"], container))


def _hint(cluster: Cluster, name: str, namespace: str, kinds: list[type[Workload]]) -> str:
    names: list[str] = []
    for kind in kinds:
        with suppress(ClusterError):
            jobs = cluster.list(kind.resource, namespace, f"!{STUDY_LABEL}")
            names += [job["metadata"]["name"] for job in islice(jobs, _NAMES_COMPARED)]
    near = get_close_matches(name, names, 1) or [each for each in names if each.startswith(name)]
    if near:
        return f"Did you mean '{near[0]}'?"
    plurals = ",".join(kind.resource.plural for kind in kinds)
    return f"Check -n and --context. `kubectl get {plurals} -n {namespace}` lists the jobs."
