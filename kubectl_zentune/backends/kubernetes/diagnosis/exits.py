"""How a container or a pod ended, read from the pod's status."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from kubectl_zentune.kube.pod_status import Exit, condition, exit_of, state_of, status_of
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.jobs.manifests import epoch
from kubectl_zentune.model.jobs.pods import Manifest

_PREPARATION_RESTARTS = 2  # a download may fail once and then work
_OWN_STORAGE = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")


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
            given_up = (
                status.get("phase") == "Failed" or container.get("restartCount", 0) >= _PREPARATION_RESTARTS
            )
            if ended and ended.code and given_up and not recovered:
                return container["name"], ended
    return None
