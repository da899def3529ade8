"""Takes a trial out of the source's gang, and gives it one like it, in the same queue."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kubectl_zentune.model.jobs.manifests import by_name, dig, section
from kubectl_zentune.model.jobs.pods import Manifest, Reference, Resource

VOLCANO_GROUPS = Resource("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")


class _Scheduler(NamedTuple):
    groups: Resource
    queue_in: str  # `labels` or `annotations`: where a pod names the queue of a group that is yet to be made
    queue_key: str


_VOLCANO = _Scheduler(VOLCANO_GROUPS, "annotations", "scheduling.volcano.sh/queue-name")
_KAI = _Scheduler(
    Resource("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups"), "labels", "kai.scheduler/queue"
)
_BY_ANNOTATION = {
    "scheduling.k8s.io/group-name": _VOLCANO,
    "scheduling.volcano.sh/group-name": _VOLCANO,
    "pod-group-name": _KAI,
}
_POD_GROUP = re.compile(r"scheduling\.(k8s\.io|volcano\.sh)/group-name|.*pod-?group.*")
_QUEUE_KEYS = (_VOLCANO.queue_key, "volcano.sh/queue-name", _KAI.queue_key, "runai/queue")
MIN_MEMBER = "scheduling.volcano.sh/group-min-member"  # Volcano reads it on the Job that owns a pod
_TOPOLOGY = {
    "mode": "volcano.sh/network-topology-mode",
    "highestTierAllowed": "volcano.sh/network-topology-highest-tier",
}
_HAS_QUEUES = re.compile(r"volcano|kai-scheduler|runai-scheduler|yunikorn")


def group_references(templates: Iterable[Manifest]) -> list[Reference]:
    named = (group for template in templates for group in _groups_of(template))
    return [Reference(scheduler.groups, name, required=False) for scheduler, name in named]


def leave_group(template: Manifest, references: Sequence[Manifest]) -> list[str]:
    """Changes `template`. Returns the groups whose queue could not be told."""
    metadata, unread = section(template, "metadata"), []
    known = by_name(references, VOLCANO_GROUPS)
    for scheduler, name in _groups_of(template):
        queue = dig(known.get(name), "spec", "queue")
        for key, annotation in _TOPOLOGY.items():
            value = dig(known.get(name), "spec", "networkTopology", key)
            if value is not None:
                section(metadata, "annotations")[annotation] = str(value)
        if queue:
            section(metadata, scheduler.queue_in)[scheduler.queue_key] = queue
        elif name not in known and not dig(metadata, scheduler.queue_in, scheduler.queue_key):
            unread.append(name)
    for key in metadata.keys() & {"labels", "annotations"}:
        marks = metadata[key] or {}
        metadata[key] = {name: value for name, value in marks.items() if not _POD_GROUP.fullmatch(name)}
    for key in ("workloadRef", "schedulingGroup"):  # Kubernetes' own gangs
        template["spec"].pop(key, None)
    return unread


def is_in_gang(template: Manifest, references: Sequence[Manifest]) -> bool:
    """Whether it names a Volcano group that starts its pods together. One that was not read may do so."""
    known = by_name(references, VOLCANO_GROUPS)
    named = (name for scheduler, name in _groups_of(template) if scheduler is _VOLCANO)
    return any(name not in known or (dig(known[name], "spec", "minMember") or 1) != 1 for name in named)


def queue_of(metadata: Manifest, gang_policy: Manifest, templates: Sequence[Manifest]) -> str | None:
    holders = [metadata, *(template.get("metadata") for template in templates)]
    names = [gang_policy.get("queue")]
    names += [
        dig(each, part, key) for each in holders for part in ("labels", "annotations") for key in _QUEUE_KEYS
    ]
    name = next(filter(None, names), None)
    if name:
        return f"the queue {name}"
    pods = (template["spec"] for template in templates)
    return next((f"the queue of {pod['schedulerName']}" for pod in pods if waits_in_a_queue(pod)), None)


def waits_in_a_queue(pod: Manifest) -> bool:
    """Whether its scheduler leaves it pending until its turn has come."""
    return bool(_HAS_QUEUES.search(str(pod.get("schedulerName"))))


def _groups_of(template: Manifest) -> list[tuple[_Scheduler, str]]:
    annotations = dig(template, "metadata", "annotations") or {}
    return [(each, str(annotations[key])) for key, each in _BY_ANNOTATION.items() if annotations.get(key)]
