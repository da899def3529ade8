"""How a container or a pod ended, and whether the cluster or our own scratch folders were the cause."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_zentune.isolation.volumes import SCRATCH, SCRATCH_VOLUME, Mounts
from kubectl_zentune.kube.objects import Exit, condition, exit_of, state_of, status_of
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.jobs.manifests import all_containers, epoch, normal_path
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.base import Workload

_PREPARATION_RESTARTS = 2  # a download may fail once and then work
_OWN_STORAGE = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")
_NO_MOUNT_POINT = re.compile(r"mount.*read-only file system", re.DOTALL)
_FULL = re.compile(rf"ephemeral.(local )?storage|No space left on device.*{SCRATCH}")


@dataclass(frozen=True)
class Disruption:
    """The cluster ended a pod."""

    failure: Failure
    at: float = -math.inf  # when that began, if known


def disruption_of(pod: Manifest, *, gone: bool) -> Disruption | None:
    meta, status, target = pod["metadata"], status_of(pod), condition(pod, "DisruptionTarget")
    name, words = meta["name"], f"{status.get('reason')}: {status.get('message', '')}".strip(": ")
    deleted = epoch(meta.get("deletionTimestamp"))
    asked = deleted - meta.get("deletionGracePeriodSeconds", 0) if deleted else -math.inf
    # The mark alone is not enough: the cluster takes it back when the eviction does not follow.
    if target.get("status") == "True" and (deleted or gone or status.get("phase") == "Failed"):
        message = f"The pod {name} was evicted. {target.get('reason')}: {target.get('message', '')}"
        return Disruption(Failure("evicted", message), epoch(target.get("lastTransitionTime")) or asked)
    exits = list(filter(None, map(exit_of, status.get("containerStatuses") or [])))
    deadline = _deadline_of(pod)
    # The kubelet reports the containers' exits a moment before it names the deadline as their cause.
    if status.get("reason") == "DeadlineExceeded" or any((each.finished or 0) >= deadline for each in exits):
        failure = Failure("timeout", f"The node ended the pod {name} at its deadline.")
        return Disruption(failure, deadline if math.isfinite(deadline) else -math.inf)
    if status.get("reason") and status.get("phase") == "Failed":
        reason: Reason = "crashed" if _OWN_STORAGE.search(words) else "evicted"
        return Disruption(Failure(reason, f"The node ended the pod {name}. {words}"))
    if deleted or gone:
        return Disruption(Failure("evicted", f"The pod {name} was deleted."), asked)
    if any(ended.reason == "ContainerStatusUnknown" for ended in exits):
        return Disruption(Failure("evicted", f"The node lost the containers of the pod {name}."))
    return None


def _deadline_of(pod: Manifest) -> float:
    began, seconds = epoch(status_of(pod).get("startTime")), pod["spec"].get("activeDeadlineSeconds")
    return began + seconds if began and seconds else math.inf


def failed_preparation(pod: Manifest, *, trains: bool) -> tuple[str, Exit] | None:
    """The init container, or the container of a pod that only prepares, that has failed for good."""
    status = status_of(pod)
    for key in ("initContainerStatuses", *(() if trains else ("containerStatuses",))):
        for container in status.get(key) or []:
            ended, latest = exit_of(container), state_of(container, "terminated")
            recovered = latest.get("exitCode") == 0 or state_of(container, "running")
            restarts = container.get("restartCount", 0)
            given_up = status.get("phase") == "Failed" or restarts >= _PREPARATION_RESTARTS
            if ended and ended.code and given_up and not recovered:
                return container["name"], ended
    return None


def with_scratch_advice(failure: Failure, trial: Workload) -> Failure:
    """For a failure that comes from a trial's scratch folders, which the job itself does not have."""
    for path, volume in _scratch_mounts(trial):
        if volume and _NO_MOUNT_POINT.search(failure.message) and path in failure.message:
            return Failure(
                "read-only",
                f"The folder {path} for --scratch does not exist on the read-only volume '{volume}'.",
                "Create that empty folder on the volume. Or give --scratch a folder above that exists and "
                f"holds no input, or let trials write with --writable {volume} and no --scratch.",
            )
        if _FULL.search(failure.message) and failure.reason in ("crashed", "evicted"):
            return replace(
                failure,
                message=f"Outputs go to scratch on the node's disk, and did not fit. {failure.message}",
                hint="Tune a copy of the job's file with an ephemeral-storage request and limit that hold "
                "its checkpoints, or with saving turned off.",
            )
    return failure


def _scratch_mounts(trial: Workload) -> Iterator[tuple[str, str | None]]:
    """Each one's path, and the read-only volume that it lies in."""
    for pod_set in trial.pod_sets():
        for container in all_containers(pod_set.pod):
            listed = container.get("volumeMounts") or []
            names = {normal_path(each.get("mountPath")): each["name"] for each in listed}
            mounts = Mounts.of(pod_set.pod, container)
            for path, name in names.items():
                above = mounts.holding(path.rpartition("/")[0])
                if name.startswith(SCRATCH_VOLUME):
                    yield path, names[above] if above in mounts.read_only else None
