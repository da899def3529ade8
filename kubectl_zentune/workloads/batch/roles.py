"""Which container of a pod trains, and which of a JobSet's replicated jobs do."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from kubectl_zentune.capacity.gpus import gpus_of
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.programs import candidates, likelihood
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.manifests import container_named, dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.batch.jobs import BatchJob

# `trains` starts the program. `serves` runs processes that another job starts, as a Ray or sshd worker does.
Role = Literal["trains", "serves", "other"]

ROLES: tuple[Role, ...] = ("trains", "serves", "other")
ROLE_ANNOTATION = "zentune/role"
CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"


def training_container(job: BatchJob) -> str:
    containers = job.pod["containers"]
    named = _named_container(job)
    if named or len(containers) == 1:
        return named or str(containers[0]["name"])
    return str(
        max(containers, key=lambda each: (_has_device(job, each), likelihood(Editor(each).trace)))["name"]
    )


def has_device(job: BatchJob) -> bool:
    return gpus_of(job.pod) > 0


def check_one_trainer(job: BatchJob) -> None:
    with_devices = [str(each["name"]) for each in job.pod["containers"] if _has_device(job, each)]
    if len(with_devices) > 1 and not _named_container(job):
        raise InputError(
            f"Several containers of {job.name} have accelerators ({', '.join(with_devices)}), "
            "and a knob can be set in only one container of a pod.",
            f"If only one of them trains, name it in the pod's annotation {CONTAINER_ANNOTATION}.",
        )


def roles_of(jobs: Sequence[BatchJob], awaited: Mapping[str, Collection[str]]) -> dict[str, Role]:
    """`awaited` has, for each job, those that have ended before it starts."""
    if len(jobs) == 1:
        return {jobs[0].name: "trains"}
    written = {job.name: _written_role(job) for job in jobs}
    if "trains" in written.values():
        return {name: role or "other" for name, role in written.items()}
    editors = {job.name: Editor(container_named(job.pod, training_container(job))) for job in jobs}

    def fitness(job: BatchJob) -> tuple[bool, bool, bool, int, int]:
        editor, pods = editors[job.name], job.pods * job.copies
        rank = likelihood(editor.trace)
        is_free = written[job.name] is None and pods > 0
        return is_free, rank > 0, has_device(job), rank, pods

    best = max(jobs, key=fitness).name
    starts_elsewhere = any(each.is_remote for each in candidates(editors[best].trace, None))
    roles: dict[str, Role] = {}
    for job in jobs:
        name, editor = job.name, editors[job.name]
        roles[name] = written[name] or "other"
        if name == best:
            roles[name] = "trains"
        elif written[name] or name in awaited[best] or best in awaited[name]:
            continue
        elif _programs(editor) == _programs(editors[best]):
            roles[name] = "trains"
        elif (has_device(job) or starts_elsewhere) and not likelihood(editor.trace):
            roles[name] = "serves"
    return roles


def _programs(editor: Editor) -> set[object]:
    started = candidates(editor.trace, None)
    return {(each.program and each.program.value) or editor.container.get("image") for each in started}


def _has_device(job: BatchJob, container: Manifest) -> bool:
    return gpus_of({"containers": [container], "resourceClaims": job.pod.get("resourceClaims")}) > 0


def _named_container(job: BatchJob) -> str | None:
    named = dig(job.template, "metadata", "annotations", CONTAINER_ANNOTATION)
    return str(named) if any(each["name"] == named for each in job.pod["containers"]) else None


def _written_role(job: BatchJob) -> Role | None:
    role: Role | None = dig(job.template, "metadata", "annotations", ROLE_ANNOTATION)
    if role is not None and role not in ROLES:
        raise InputError(
            f"The annotation {ROLE_ANNOTATION} of {job.name} is '{role}'.", did_you_mean(str(role), ROLES)
        )
    return role
