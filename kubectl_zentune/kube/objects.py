"""The built-in objects that the plugin reads: their types, and readings of labels, times and status."""

from dataclasses import dataclass

from kubectl_zentune.model.jobs.manifests import dig, epoch
from kubectl_zentune.model.jobs.pods import Manifest, Resource

EVENTS = Resource("v1", "Event", "events")
LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges")
NODES = Resource("v1", "Node", "nodes", namespaced=False)
PODS = Resource("v1", "Pod", "pods")
QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas")


def created_at(item: Manifest) -> float:
    return epoch(item["metadata"].get("creationTimestamp")) or 0.0


def uid_of(item: Manifest) -> str:
    return str(item["metadata"]["uid"])


def labels_of(item: Manifest) -> dict[str, str]:
    return dig(item, "metadata", "labels") or {}


def selected_labels(selector: str) -> dict[str, str]:
    """The labels that a selector of the form `a=b,c=d` asks for."""
    return dict(term.partition("=")[::2] for term in selector.split(","))


def has_labels(item: Manifest, selector: str) -> bool:
    """For a selector of the form `a=b,c=d`, or `!a`."""
    labels = labels_of(item)
    if selector.startswith("!"):
        return selector[1:] not in labels
    return selected_labels(selector).items() <= labels.items()


def status_of(pod: Manifest) -> Manifest:
    return pod.get("status") or {}


def condition(pod: Manifest, name: str) -> Manifest:
    return next((c for c in status_of(pod).get("conditions") or [] if c["type"] == name), {})


def container_status(pod: Manifest, name: str) -> Manifest:
    return next((c for c in status_of(pod).get("containerStatuses") or [] if c["name"] == name), {})


def state_of(status: Manifest, name: str, which: str = "state") -> Manifest:
    """A container's `waiting`, `running` or `terminated` details; empty when it is in another state."""
    return (status.get(which) or {}).get(name) or {}


def is_over(pod: Manifest) -> bool:
    """Whether the pod holds no resources on a node and no quota."""
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def has_stopped(pod: Manifest) -> bool:
    """Whether nothing of the pod runs or will. The phase says so about a second later."""
    status = status_of(pod)
    main = status.get("containerStatuses") or []
    exits = [state_of(c, "terminated") for c in main + (status.get("initContainerStatuses") or [])]
    if not (main and all(exits)):
        return is_over(pod)
    policy = pod["spec"].get("restartPolicy")
    succeeded = not any(details["exitCode"] for details in exits)
    return is_over(pod) or policy == "Never" or (policy == "OnFailure" and succeeded)


def grace_seconds(pod: Manifest) -> float:
    return float(pod["spec"].get("terminationGracePeriodSeconds", 30))


def event_time(event: Manifest) -> float:
    series = dig(event, "series", "lastObservedTime")
    stamp = series or event.get("lastTimestamp") or event.get("eventTime")
    return epoch(stamp) or created_at(event)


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


def exit_of(status: Manifest) -> Exit | None:
    """A container's exit, also if the kubelet has started it again."""
    now, before = state_of(status, "terminated"), state_of(status, "terminated", "lastState")
    ended = before or now
    if not ended:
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
    ended = exit_of(status)
    if ended:
        return ended.started or ended.finished
    return epoch(state_of(status, "running").get("startedAt"))
