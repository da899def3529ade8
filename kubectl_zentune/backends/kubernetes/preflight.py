"""Finds, before any job exists, what would keep every trial from running."""

from kubectl_zentune.backends.kubernetes.capacity_monitor import NEVER_FITS_HINT
from kubectl_zentune.backends.kubernetes.context import BackendContext
from kubectl_zentune.backends.kubernetes.diagnosis.obstacles import refused_creation
from kubectl_zentune.kube.errors import UnusableError, is_denial, is_outage
from kubectl_zentune.kube.objects import EVENTS, PODS, QUOTAS
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.model.jobs.pods import Resource
from kubectl_zentune.workloads.base import Workload

_FIRST_LOOK_SECONDS = 30.0  # after that, the first trial finds out whether it can ever fit
_ACCESS_REVIEWS = Resource(
    "authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False
)


def check_trial(context: BackendContext, trial: Workload) -> list[str]:
    warnings = _try_creating(context, trial)
    jobs = context.kind.resource
    needed = [("list", jobs, ""), ("watch", jobs, ""), ("delete", jobs, "")]
    needed += [("list", PODS, ""), ("watch", PODS, ""), ("get", PODS, "log")]
    needed += [("create", resource, "") for resource, _ in trial.owned_objects()]
    lacking = [need for need in needed if not _is_allowed(context, *need)]
    if lacking:
        rights = ", ".join(f"{verb} {resource.plural}/{part}".rstrip("/") for verb, resource, part in lacking)
        raise UnusableError(
            f"In the namespace {context.namespace}, it is forbidden to you to: {rights}.",
            "Ask for these rights. examples/role-tune.yaml lists all that is needed.",
            403,
        )
    if not _is_allowed(context, "watch", EVENTS, ""):
        warnings.append(
            f"You may not watch events in {context.namespace}, so a refused pod will show as a timeout."
        )
    _check_objects(context, trial)
    return warnings


def check_room(context: BackendContext, trial: Workload, *, sizes_vary: bool) -> list[str]:
    """With `sizes_vary`, one trial may fit where another cannot."""
    monitor = context.monitor_for(trial)
    if monitor is None:
        return []
    monitor.cover(context.namespace)
    with monitor.ledger(_FIRST_LOOK_SECONDS) as ledger:
        failure = ledger.never_fits(context.demand_of(trial)) if ledger else None
    if failure and not sizes_vary:
        raise InputError(f"A trial could never fit. {failure.message}", NEVER_FITS_HINT)
    return monitor.take_warnings()


def may_have_quota(context: BackendContext) -> bool:
    try:
        return any(context.cluster.list(QUOTAS, context.namespace))
    except ClusterError:
        return True


def _try_creating(context: BackendContext, trial: Workload) -> list[str]:
    try:
        made = context.cluster.create(context.kind.resource, context.namespace, trial.manifest, dry_run=True)
    except ClusterError as error:
        if is_denial(error) or is_outage(error) or isinstance(error, InputError):
            raise
        if error.status == 404:
            raise InputError(
                f"There is no namespace {context.namespace}.", "Check -n and --submit-namespace."
            ) from None
        if error.status == 409 or "does not support dry run" in error.message:
            return []  # on a resume, the job may exist
        if refused_creation(error.message, trial.pod_sets()).is_full_quota:
            return [f"Trials will wait for quota: {error.message}"]
        hint = "Correct what the message names. --dry-run prints the trial's manifest."
        raise InputError(f"The cluster refuses the trial: {error.message}", hint) from None
    trial.with_manifest(made).check_runs_here()  # only Kueue's webhook names MultiKueue
    trial.check_served(made)
    return []


def _is_allowed(context: BackendContext, verb: str, resource: Resource, part: str) -> bool:
    group = resource.api_version.rpartition("/")[0]
    attributes = {"namespace": context.namespace, "verb": verb, "group": group, "resource": resource.plural}
    review = {"spec": {"resourceAttributes": attributes | {"subresource": part}}}
    try:
        answer = context.cluster.create(_ACCESS_REVIEWS, None, review)
    except ClusterError as error:
        if is_outage(error):
            raise
        return True  # the cluster will not say; the first trial finds out
    return bool((answer.get("status") or {}).get("allowed"))


def _check_objects(context: BackendContext, trial: Workload) -> None:
    missing = []
    for reference in trial.needed_objects():
        try:
            if reference.required:
                trial.check_served(context.cluster.get(reference.resource, context.namespace, reference.name))
        except ClusterError as error:
            if error.status == 404:
                missing.append(f"{reference.resource.kind} {reference.name}")
            elif error.status != 403:
                raise
    if missing:
        raise InputError(
            f"Trials need what the namespace {context.namespace} lacks: {', '.join(missing)}.",
            "Create it there first. Only trial jobs are created, never a file's other documents.",
        )
