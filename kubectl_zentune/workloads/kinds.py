"""The job kinds that can be tuned, and how a manifest finds its class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.pytorchjob import PyTorchJobWorkload
from kubectl_zentune.workloads.trainjob.workload import TrainJobWorkload

KINDS: tuple[type[Workload], ...] = (PyTorchJobWorkload, TrainJobWorkload)


def kind_named(word: str) -> type[Workload]:
    """The kind for a word as kubectl takes it: `pytorchjob`, `PyTorchJobs`, `pytorchjob.kubeflow.org`."""
    name = word.lower().partition(".")[0]
    for kind in KINDS:
        if name in (kind.resource.kind.lower(), kind.resource.plural):
            return kind
    names = [kind.resource.kind.lower() for kind in KINDS]
    raise InputError(f"'{word}' is not a kind of job that can be tuned.", did_you_mean(name, names))


def workload_for(manifest: Manifest, references: Sequence[Manifest] = ()) -> Workload:
    kind = _kind_of(manifest)
    if kind is None:
        raise InputError(f"A {manifest.get('kind')} cannot be tuned.", f"Give a {_kind_names()}.")
    if not isinstance(manifest.get("metadata") or {}, dict):
        raise InputError("The job's metadata is not a mapping.", "Check the indentation below `metadata:`.")
    return kind(manifest, references)


def find_job(documents: Sequence[Any], source: str) -> Manifest:
    """The one job among a file's documents."""
    objects: list[Manifest] = [document for document in documents if isinstance(document, dict)]
    jobs = [document for document in objects if _kind_of(document)]
    if len(jobs) == 1:
        return jobs[0]
    if jobs:
        names = ", ".join(workload_for(job).name for job in jobs)
        raise InputError(
            f"{source} holds {len(jobs)} jobs: {names}.", "Give a file with only the one to tune."
        )
    kinds = ", ".join(dict.fromkeys(str(each["kind"]) for each in objects if each.get("kind")))
    ending = f", only: {kinds}." if kinds else "."
    raise InputError(
        f"{source} holds no {_kind_names()}{ending}",
        "Give the file that you would pass to `kubectl create -f` to start the training.",
    )


def _kind_of(manifest: Manifest) -> type[Workload] | None:
    return next((kind for kind in KINDS if manifest.get("kind") == kind.resource.kind), None)


def _kind_names() -> str:
    return " or ".join(kind.resource.kind for kind in KINDS)
