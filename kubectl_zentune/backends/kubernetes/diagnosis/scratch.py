"""Failures that come from a trial's scratch folders, which the job itself does not have."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_zentune.isolation.volumes import SCRATCH, SCRATCH_VOLUME, Mounts
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.jobs.manifests import all_containers, normal_path
from kubectl_zentune.workloads.base import Workload

_NO_MOUNT_POINT = re.compile(r"mount.*read-only file system", re.DOTALL)
_FULL = re.compile(rf"ephemeral.(local )?storage|No space left on device.*{SCRATCH}")


def with_scratch_advice(failure: Failure, trial: Workload) -> Failure:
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
            names = {
                normal_path(each.get("mountPath")): each["name"]
                for each in container.get("volumeMounts") or []
            }
            mounts = Mounts.of(pod_set.pod, container)
            for path, name in names.items():
                above = mounts.holding(path.rpartition("/")[0])
                if name.startswith(SCRATCH_VOLUME):
                    yield path, names[above] if above in mounts.read_only else None
