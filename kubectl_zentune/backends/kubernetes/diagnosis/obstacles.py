"""Why a trial's pods do not run yet, and how soon it is certain that they never will."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.capacity.amounts import largest, read_amounts
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.capacity.quotas import Quota
from kubectl_zentune.isolation.pod_groups import waits_in_a_queue
from kubectl_zentune.kube.objects import condition, state_of, status_of, uid_of
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.jobs.pods import Manifest, PodSet

AT_ONCE = 0.0
SOON = 4.0  # another controller may be creating the missing object right now
SECOND_PULL = 12.0  # the kubelet tries a pull again after 10 s
SLOW_FAULT = 180.0  # a busy registry or node often recovers
SCALE_UP = 15.0  # an autoscaler looks at pending pods every 10 s
NEVER = math.inf

_NO_SUCH_IMAGE = re.compile(r"not found|manifest unknown|denied|unauthorized|forbidden|no match for", re.I)
_PASSING = re.compile(
    r"timeout|timed out|deadline exceeded|too ?many ?requests|qps exceeded|\b(429|50[0234]) |\bEOF\b|reset by"
    r"|failed to sync|failed calling webhook|already exists|has been modified|status unknown for quota",
    re.I,
)
_REFUSED = re.compile(r"forbidden|invalid|denied|must |not found", re.I)
_CREATION_FAILED = re.compile(r"FailedCreate(Pod|Service|PodGroup)?|.*(CreationFailed|FailedValidation)")
_QUOTA = re.compile(r"requested: (\S+), used: \S+, limited: (\S+)")


@dataclass(frozen=True)
class Obstacle:
    key: str  # the same for as long as it is the same obstacle
    reason: Reason
    message: str
    tolerated_seconds: float = NEVER  # seconds for which it must last to end the trial
    held: bool = False
    unscheduled: Manifest | None = None  # this pod ends the trial only if no node could ever take it
    hint: str = ""

    @property
    def is_full_quota(self) -> bool:
        """Whether other jobs fill a quota in which this one would fit."""
        return self.reason == "quota" and self.tolerated_seconds != AT_ONCE


def find_obstacles(snapshot: Snapshot, waiting: list[Manifest], pod_sets: list[PodSet]) -> list[Obstacle]:
    """`waiting` are the pods whose work has not begun."""
    found = [obstacle for pod in waiting for obstacle in _of_pod(pod, snapshot.warnings)]
    wanted = sum(s.replicas for s in pod_sets)
    refusals = {e["reason"]: e for e in snapshot.warnings if _CREATION_FAILED.fullmatch(e.get("reason", ""))}
    for reason, event in refusals.items():
        if len(snapshot.live_pods) < wanted or reason == "FailedCreateService":
            found.append(refused_creation(event.get("message") or reason, pod_sets))
    if not found and not snapshot.live_pods and snapshot.warnings:
        last = snapshot.warnings[-1]
        is_queued = last["involvedObject"].get("kind") == "PodGroup"
        found.append(Obstacle("warning", "timeout", last.get("message") or "", held=is_queued))
    return found


def refused_creation(message: str, pod_sets: list[PodSet]) -> Obstacle:
    if "exceeded quota" in message:
        return Obstacle("quota", "quota", message, AT_ONCE if _above_quota(message, pod_sets) else NEVER)
    if "failed quota" in message:  # the quota demands a request or limit that the pod lacks
        return Obstacle("quota", "quota", message, AT_ONCE)
    if _PASSING.search(message) or not _REFUSED.search(message):
        return Obstacle("creation", "rejected", message)
    return Obstacle("creation", "rejected", message, SOON if "not found" in message else AT_ONCE)


def _above_quota(message: str, pod_sets: list[PodSet]) -> bool:
    """Whether the job would pass the quota even with the namespace to itself."""
    match = _QUOTA.search(message)
    if not match:
        return False
    requested, limited = (
        read_amounts(dict(part.partition("=")[::2] for part in text.split(","))) for text in match.groups()
    )
    whole_job = Quota("", "", limited, {}, ()).charge_for(Demand.of(pod_sets, ""))
    return any(amount > limited.get(name, amount) for name, amount in largest(requested, whole_job).items())


def _of_pod(pod: Manifest, warnings: list[Manifest]) -> Iterator[Obstacle]:
    uid, status = uid_of(pod), status_of(pod)
    own = [event for event in warnings if event["involvedObject"].get("uid") == uid]
    scheduled = condition(pod, "PodScheduled")
    is_queued = waits_in_a_queue(pod["spec"]) and not pod["spec"].get("nodeName")
    if scheduled.get("status") == "False" or is_queued:
        words = scheduled.get("message") or "The pod cannot be scheduled."
        if is_queued:
            words = f"It waits for {pod['spec']['schedulerName']}. {scheduled.get('message', '')}".strip()
        if scheduled.get("reason") == "SchedulingGated":
            yield Obstacle(f"scheduling-gate {uid}", "timeout", words, held=True)
        elif re.search(r'persistentvolumeclaim "[^"]*" not found', words):
            yield Obstacle(f"claim {uid}", "unschedulable", words, SOON)
        else:
            yield Obstacle(f"node {uid}", "unschedulable", words, SCALE_UP, is_queued, unscheduled=pod)
        return
    containers = (status.get("initContainerStatuses") or []) + (status.get("containerStatuses") or [])
    for container in containers:
        obstacle = _of_container(uid, state_of(container, "waiting"), own)
        if obstacle:
            yield obstacle
    # With no image pull in between, a mount that works after all soon shows as a container.
    mounted = condition(pod, "PodReadyToStartContainers").get("status") == "True"
    is_set_up = mounted or any(c.get("containerID") for c in containers)
    if own and not is_set_up and own[-1].get("reason") != "FailedScheduling":
        words = own[-1].get("message") or ""
        missing = r'(configmap|secret) "[^"]*" not found|non-existent (config|secret) key|hostPath type check'
        certain = own[-1].get("reason") == "FailedMount" and re.search(missing, words)
        reason: Reason = "rejected" if certain else "timeout"
        yield Obstacle(f"setup {uid}", reason, words, SOON if certain else NEVER)


def _of_container(uid: str, waiting: Manifest, own_warnings: list[Manifest]) -> Obstacle | None:
    reason = waiting.get("reason", "")
    words = f"{reason}: {waiting.get('message', '')}".strip(": ")
    if reason in ("InvalidImageName", "ErrImageNeverPull"):
        return Obstacle(f"image {uid}", "image", words, AT_ONCE)
    if reason in ("ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable"):
        causes = [e["message"] for e in own_warnings if e.get("message", "").startswith("Failed to pull")]
        if causes and reason == "ImagePullBackOff" and "ErrImagePull" not in words:
            words = f"{reason}: {causes[-1]}"  # older kubelets leave the cause out
        cause = re.sub(r'"[^"]*"', "", words)  # an image may be named anything
        lasting = AT_ONCE if _NO_SUCH_IMAGE.search(cause) else SECOND_PULL
        return Obstacle(f"image {uid}", "image", words, SLOW_FAULT if _PASSING.search(cause) else lasting)
    if reason in ("CreateContainerConfigError", "CreateContainerError", "RunContainerError"):
        return Obstacle(f"config {uid}", "rejected", words, SLOW_FAULT if _PASSING.search(words) else SOON)
    return None
