"""How a container or a pod ended, read from the pod's status."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from kubectl_zentune.kube.pod_status import (
    condition,
    container_status,
    epoch,
    state_of,
    status_of,
)
from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.pods import Manifest

_PREPARATION_RESTARTS = 2  # a download may fail once and then work
_OWN_STORAGE = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")


@dataclass(frozen=True)
class Exit:
    """Times are whole seconds since the epoch, on the node's clock."""

    code: int
    reason: str
    message: str
    started: float | None  # None if its command could not be run
    finished: float | None
    restarted: bool  # another container has taken its place, so its log is the "previous" one

    @property
    def oom_killed(self) -> bool:
        return self.reason == "OOMKilled"


@dataclass(frozen=True)
class Disruption:
    """The cluster ended a pod."""

    failure: Failure
    at: float = -math.inf  # when that began, if known


def exit_of(status: Manifest) -> Exit | None:
    """A container's exit, also if the kubelet has started it again."""
    now, before = state_of(status, "terminated"), state_of(status, "terminated", "lastState")
    if not (ended := before or now):
        return None
    return Exit(
        code=ended["exitCode"],
        reason=ended.get("reason") or "",
        message=ended.get("message") or "",
        started=epoch(ended.get("startedAt")),
        finished=epoch(ended.get("finishedAt")),
        restarted=bool(before and (now or state_of(status, "running"))),
    )


def start_of(pod: Manifest, container: str) -> float | None:
    """When a container first ran, or tried to; None while it waits."""
    status = container_status(pod, container)
    if ended := exit_of(status):
        return ended.started or ended.finished
    return epoch(state_of(status, "running").get("startedAt"))


def disruption_of(pod: Manifest, *, gone: bool) -> Disruption | None:
    meta, status, target = pod["metadata"], status_of(pod), condition(pod, "DisruptionTarget")
    name, words = meta["name"], f"{status.get('reason')}: {status.get('message', '')}".strip(": ")
    deleted = epoch(meta.get("deletionTimestamp"))
    asked = deleted - meta.get("deletionGracePeriodSeconds", 0) if deleted else -math.inf
    # The mark alone is not enough: the cluster takes it back when the eviction does not follow.
    if target.get("status") == "True" and (deleted or gone or status.get("phase") == "Failed"):
        message = f"The pod {name} was evicted. {target.get('reason')}: {target.get('message', '')}"
        return Disruption(Failure("evicted", message), epoch(target.get("lastTransitionTime")) or asked)
    if status.get("reason") and status.get("phase") == "Failed":
        reason: Reason = "timeout" if status["reason"] == "DeadlineExceeded" else "evicted"
        reason = "crashed" if _OWN_STORAGE.search(words) else reason
        return Disruption(Failure(reason, f"The node ended the pod {name}. {words}"))
    if deleted or gone:
        return Disruption(Failure("evicted", f"The pod {name} was deleted."), asked)
    exits = map(exit_of, status.get("containerStatuses") or [])
    if any(ended and ended.reason == "ContainerStatusUnknown" for ended in exits):
        return Disruption(Failure("evicted", f"The node lost the containers of the pod {name}."))
    return None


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
