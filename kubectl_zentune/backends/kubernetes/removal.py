"""Delete a study's jobs, and know when their pods are out of the way."""

import time
from collections.abc import Callable

from kubectl_zentune.backends.kubernetes.context import Attempt, BackendContext
from kubectl_zentune.backends.kubernetes.namespace_cache import Snapshot
from kubectl_zentune.capacity.amounts import is_device, pod_amounts
from kubectl_zentune.kube.errors import CancelledError, is_outage, retry_until_answered
from kubectl_zentune.kube.objects import PODS, grace_seconds, has_labels, has_stopped, is_over
from kubectl_zentune.model.errors import ClusterError, ZentuneError
from kubectl_zentune.model.events import Ended
from kubectl_zentune.model.jobs.pods import Manifest

_LAST_EXIT_SECONDS = 5.0  # for the other containers of a trial that has ended
_FINAL_STATUS_SECONDS = 60.0  # a job's condition follows in a second, unless the cluster is busy
_KUBELET_SECONDS = 30.0  # beyond a pod's grace period; a pod that stays longer is on a lost node
_LONGEST_GRACE_AT_EXIT = 60.0
_OUTAGE_SECONDS_AT_EXIT = 10.0
_TICK = 0.5  # how soon a wait sees that its time is up, or that the backend closes
_DOUBT_SECONDS = 5.0  # how often the watch is checked against a list meanwhile


def may_stay(attempt: Attempt, job: Manifest, ended: Ended) -> bool:
    """Whether --keep-trials applies: nothing of the job runs, and its controller will start nothing more."""
    if not attempt.study.keep_trials or (ended.failure and ended.failure.reason == "evicted"):
        return False

    def is_still(snapshot: Snapshot) -> bool:
        return snapshot.job is not None and all(map(has_stopped, snapshot.live_pods))

    def is_final(snapshot: Snapshot) -> bool:
        return attempt.study.kind(snapshot.job or job).state().phase in ("succeeded", "failed")

    def is_decided(snapshot: Snapshot) -> bool:
        return is_final(snapshot) or not is_still(snapshot)

    # A job with no pod is still, too, but its controller keeps trying.
    ran = bool(attempt.view.snapshot(job).live_pods)
    if not _await(attempt, job, is_still, _LAST_EXIT_SECONDS if ran else 0.0):
        return False
    _await(attempt, job, is_decided, _FINAL_STATUS_SECONDS if ran else 0.0)
    snapshot = attempt.view.snapshot(job)
    return is_still(snapshot) and is_final(snapshot)


def remove_job(attempt: Attempt, job: Manifest | None) -> None:
    """`job` is None if no create was seen to succeed, though one may have."""
    context = attempt.study
    found = job or retry_until_answered(lambda: context.find_job(attempt.run.job), context.closing)
    if found is None or not context.is_ours(found):
        return
    retry_until_answered(lambda: context.delete_job(found), context.closing)

    def is_clear(snapshot: Snapshot) -> bool:
        return snapshot.current and all(_is_out_of_the_way(context, pod) for pod in snapshot.live_pods)

    if not attempt.view.error:
        grace = max(map(grace_seconds, attempt.view.snapshot(found).live_pods), default=0.0)
        _await(attempt, found, is_clear, grace + _KUBELET_SECONDS)


def _is_out_of_the_way(context: BackendContext, pod: Manifest) -> bool:
    # Until its phase is final, a stopped pod still counts. Where that matters, the next trial would be
    # refused by a quota, or would preempt someone or add a node to get a device that is about to be free.
    asks_for_devices = any(map(is_device, pod_amounts(pod["spec"], "requests")))
    counts = context.may_have_quota or asks_for_devices or pod["spec"].get("resourceClaims")
    return is_over(pod) if counts else has_stopped(pod)


def _await(attempt: Attempt, job: Manifest, holds: Callable[[Snapshot], bool], seconds: float) -> bool:
    began = time.monotonic()
    while not holds(snapshot := attempt.view.snapshot(job)):
        if time.monotonic() - began >= seconds:
            return False
        if attempt.study.closing.is_set():
            raise CancelledError
        attempt.view.doubt(max(began, snapshot.listed_at) + _DOUBT_SECONDS)
        attempt.view.pause(_TICK)
    return True


def delete_jobs(context: BackendContext, doomed: Callable[[str], bool]) -> list[Manifest]:
    jobs = context.cluster.list(context.kind.resource, context.namespace, context.study_labels)
    chosen = [job for job in jobs if context.is_ours(job) and doomed(job["metadata"]["name"])]
    for job in chosen:
        if "deletionTimestamp" not in job["metadata"]:
            context.delete_job(job)
    return chosen


def confirm_gone(context: BackendContext) -> None:
    """Wait until the doomed jobs and their pods are gone."""
    doomed, context.doomed = context.doomed.copy(), {}
    began = reached = time.monotonic()
    grace = 0.0
    while doomed:
        try:
            # A create whose reply was lost can land after its trial was removed.
            jobs = delete_jobs(context, doomed.__contains__)
            selectors = {shared for _, shared in doomed.values()}
            listed = (pod for by in selectors for pod in context.cluster.list(PODS, context.namespace, by))
            pods = [pod for pod in listed if any(has_labels(pod, own) for own, _ in doomed.values())]
            if not (jobs or pods):
                return
            reached = time.monotonic()
            left = [f"{item['kind']} {item['metadata']['name']}" for item in (*jobs, *pods)]
            grace = max([grace, *(min(grace_seconds(pod), _LONGEST_GRACE_AT_EXIT) for pod in pods)])
            if reached - began > grace + _KUBELET_SECONDS:
                raise _left_behind(context, f"These are still there after deletion: {', '.join(left[:5])}.")
        except ClusterError as error:
            if not is_outage(error) or time.monotonic() - reached > _OUTAGE_SECONDS_AT_EXIT:
                raise _left_behind(context, f"Trial jobs may be left. {error.message}") from error
        time.sleep(_TICK)


def _left_behind(context: BackendContext, message: str) -> ZentuneError:
    look = f"kubectl get {context.kind.resource.plural},pods -n {context.namespace} -l {context.study_labels}"
    return ZentuneError(message, f"Run `kubectl zentune clean` to delete them. `{look}` shows what is left.")
