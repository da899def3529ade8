"""Delete a study's jobs, and know when their pods are out of the way."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from kubectl_zentune.backends.kubernetes.context import BackendContext
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot, Subscription
from kubectl_zentune.capacity.amounts import is_device, pod_amounts
from kubectl_zentune.kube.errors import CancelledError, is_outage, retry_until_answered
from kubectl_zentune.kube.pod_status import (
    grace_seconds,
    has_labels,
    has_stopped,
    is_over,
    uid_of,
)
from kubectl_zentune.kube.resources import PODS
from kubectl_zentune.model.errors import ClusterError, ZentuneError
from kubectl_zentune.model.events import Ended
from kubectl_zentune.model.jobs.pods import Manifest

_LAST_EXIT_SECONDS = 5.0  # for the other containers of a trial that has ended
_FINAL_STATUS_SECONDS = 60.0  # a job's condition follows in a second, unless the cluster is busy
_KUBELET_SECONDS = 30.0  # beyond a pod's grace period; a pod that stays longer is on a lost node
_LONGEST_GRACE_AT_EXIT = 60.0
_OUTAGE_SECONDS_AT_EXIT = 10.0
_TICK = 0.5  # how soon a wait sees that its time is up, or that the backend closes
_FIRST_DOUBT = 5.0  # when the watch is first checked against a list; the wait then doubles


def may_stay(context: BackendContext, subscription: Subscription, job: Manifest, ended: Ended) -> bool:
    """Whether --keep-trials applies: nothing of the job runs, and its controller will start nothing more."""
    if not context.keep_trials or (ended.failure and ended.failure.reason == "evicted"):
        return False

    def is_still(snapshot: Snapshot) -> bool:
        return snapshot.job is not None and all(map(has_stopped, snapshot.live_pods))

    def is_final(snapshot: Snapshot) -> bool:
        return context.kind(snapshot.job or job).state().phase in ("succeeded", "failed")

    def is_decided(snapshot: Snapshot) -> bool:
        return is_final(snapshot) or not is_still(snapshot)

    # A job with no pod is still, too, but its controller keeps trying.
    ran = bool(context.view.snapshot(subscription, job).live_pods)
    if not _await(context, subscription, job, is_still, _LAST_EXIT_SECONDS if ran else 0.0):
        return False
    _await(context, subscription, job, is_decided, _FINAL_STATUS_SECONDS if ran else 0.0)
    snapshot = context.view.snapshot(subscription, job)
    return is_still(snapshot) and is_final(snapshot)


def remove_job(context: BackendContext, subscription: Subscription, job: Manifest | None) -> None:
    """`job` is None if no create was seen to succeed, though one may have."""
    found = job or retry_until_answered(lambda: context.find_job(subscription.name), context.closing)
    if found is None or not context.is_ours(found):
        return
    resource, uid = context.kind.resource, uid_of(found)
    retry_until_answered(
        lambda: context.cluster.delete(resource, context.namespace, subscription.name, uid), context.closing
    )

    def is_clear(snapshot: Snapshot) -> bool:
        return snapshot.current and all(_is_out_of_the_way(context, pod) for pod in snapshot.live_pods)

    if not subscription.error:
        grace = max(map(grace_seconds, context.view.snapshot(subscription, found).live_pods), default=0.0)
        _await(context, subscription, found, is_clear, grace + _KUBELET_SECONDS)


def _is_out_of_the_way(context: BackendContext, pod: Manifest) -> bool:
    # Until its phase is final, a stopped pod still counts. Where that matters, the next trial would be
    # refused by a quota, or would preempt someone or add a node to get a device that is about to be free.
    has_devices = pod["spec"].get("resourceClaims") or any(
        map(is_device, pod_amounts(pod["spec"], "requests"))
    )
    counts = context.may_have_quota or has_devices
    return is_over(pod) if counts else has_stopped(pod)


def _await(
    context: BackendContext,
    subscription: Subscription,
    job: Manifest,
    holds: Callable[[Snapshot], bool],
    seconds: float,
) -> bool:
    began, doubt = time.monotonic(), _FIRST_DOUBT
    while not holds(context.view.snapshot(subscription, job)):
        waited = time.monotonic() - began
        if waited >= seconds:
            return False
        if context.closing.is_set():
            raise CancelledError
        if waited > doubt:
            doubt *= 2
            with suppress(ClusterError):
                context.view.refresh_pods(subscription)
        else:
            subscription.pause(_TICK)
    return True


def delete_jobs(context: BackendContext, doomed: Callable[[str], bool]) -> list[Manifest]:
    jobs = context.cluster.list(context.kind.resource, context.namespace, context.study_labels)
    chosen = [job for job in jobs if context.is_ours(job) and doomed(job["metadata"]["name"])]
    for job in chosen:
        if "deletionTimestamp" not in job["metadata"]:
            context.cluster.delete(
                context.kind.resource, context.namespace, job["metadata"]["name"], uid_of(job)
            )
    return chosen


def confirm_gone(context: BackendContext, pod_labels: Mapping[str, str], selectors: Iterable[str]) -> None:
    """Wait until the jobs named in `pod_labels` and their pods are gone. `selectors` cover those pods."""
    began = reached = time.monotonic()
    pending, pause, jobs_left = set(selectors), 0.15, True
    left, grace = list(pod_labels), 0.0
    while True:
        try:
            # A create whose reply was lost can land after its trial was removed.
            jobs = delete_jobs(context, pod_labels.__contains__) if jobs_left else []
            pods: list[Manifest] = []
            for selector in sorted(pending):
                listed = context.cluster.list(PODS, context.namespace, selector)
                ours = [pod for pod in listed if any(has_labels(pod, each) for each in pod_labels.values())]
                pods += ours
                if not (ours or jobs):
                    pending.discard(selector)
            if not (jobs or pods):
                return
            reached, jobs_left = time.monotonic(), bool(jobs)
            left = [f"{item['kind']} {item['metadata']['name']}" for item in (*jobs, *pods)]
            grace = max([grace, *(min(grace_seconds(pod), _LONGEST_GRACE_AT_EXIT) for pod in pods)])
            if reached - began > grace + _KUBELET_SECONDS:
                raise _left_behind(context, f"These are still there after deletion: {', '.join(left[:5])}.")
        except ClusterError as error:
            if not is_outage(error) or time.monotonic() - reached > _OUTAGE_SECONDS_AT_EXIT:
                raise _left_behind(context, f"Trial jobs may be left. {error.message}") from error
        time.sleep(pause)
        pause = min(pause * 1.3, 2.0)


def _left_behind(context: BackendContext, message: str) -> ZentuneError:
    look = f"kubectl get {context.kind.resource.plural},pods -n {context.namespace} -l {context.study_labels}"
    return ZentuneError(message, f"Run `kubectl zentune clean` to delete them. `{look}` shows what is left.")
