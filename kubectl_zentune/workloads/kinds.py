"""The job kinds that can be tuned, and how a manifest finds its class."""

import re
from collections.abc import Sequence
from typing import Any

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.batch.job import JobWorkload
from kubectl_zentune.workloads.batch.jobset import JobSetWorkload
from kubectl_zentune.workloads.mpijob import MPIJobWorkload
from kubectl_zentune.workloads.pytorchjob import PyTorchJobWorkload
from kubectl_zentune.workloads.rayjob import RayJobWorkload
from kubectl_zentune.workloads.trainjob.workload import TrainJobWorkload

# A bare name, or a file with several kinds, means one of these where it can.
FIRST_KINDS: tuple[type[Workload], ...] = (PyTorchJobWorkload, TrainJobWorkload)
KINDS: tuple[type[Workload], ...] = (
    *FIRST_KINDS,
    JobWorkload,
    JobSetWorkload,
    MPIJobWorkload,
    RayJobWorkload,
)

_RUNS_PODS = re.compile(r"(Job|Set|Pod|Deployment|Cluster|Workflow|Workload|Wrapper|Experiment)$")


def kind_named(word: str) -> type[Workload]:
    """The kind for a word as kubectl takes it: `pytorchjob`, `PyTorchJobs`, `pytorchjob.kubeflow.org`."""
    name, _, group = word.lower().partition(".")
    for kind in KINDS:
        if name in (kind.resource.kind.lower(), kind.resource.plural) and not _is_namesake(kind, group):
            return kind
    raise _unsupported(f"'{word}'")


def workload_for(manifest: Manifest, references: Sequence[Manifest] = ()) -> Workload:
    kind = _kind_of(manifest)
    if kind is None:
        raise _unsupported(_kind_name(manifest))
    if not isinstance(manifest.get("metadata") or {}, dict):
        raise InputError("The job's metadata is not a mapping.", "Check the indentation below `metadata:`.")
    return kind(manifest, references)


def find_job(documents: Sequence[Any], source: str, target: str | None = None) -> Manifest:
    """The job among a file's documents. `target`, a NAME or KIND/NAME, says which of several."""
    objects: list[Manifest] = [document for document in documents if isinstance(document, dict)]
    jobs = jobs_among(objects)
    if not jobs:
        raise _no_job(objects, source)
    word, _, name = (target or "").rpartition("/")
    kinds = (kind_named(word),) if word else KINDS
    chosen = [job for job in jobs if type(job) in kinds and name in ("", job.name)]
    chosen = [job for job in chosen if type(job) in FIRST_KINDS] or chosen
    if len(chosen) == 1:
        return chosen[0].manifest
    names = [target_of(job) for job in chosen or jobs]
    if not chosen:
        raise InputError(f"{source} holds no job '{target}'.", f"It holds: {', '.join(names)}.")
    if len(set(names)) == 1:
        raise InputError(f"{source} holds {len(names)} jobs named {names[0]}.", "Keep only one in the file.")
    raise InputError(
        f"{source} holds {len(names)} jobs: {', '.join(names)}.",
        f"Name the one that trains, as in: -f FILE {names[-1]}",
    )


def jobs_among(objects: Sequence[Manifest]) -> list[Workload]:
    return [workload_for(each) for each in objects if _kind_of(each)]


def target_of(job: Workload) -> str:
    """The KIND/NAME that names it on the command line."""
    return f"{job.resource.kind.lower()}/{job.name}"


def _no_job(objects: Sequence[Manifest], source: str) -> InputError:
    with_pods = [each for each in objects if each.get("kind") and _RUNS_PODS.search(str(each["kind"]))]
    if with_pods:
        error = _unsupported(_kind_name(with_pods[-1]))
        return InputError(f"{source}: {error.message}", error.hint)
    kinds = ", ".join(dict.fromkeys(str(each["kind"]) for each in objects if each.get("kind")))
    ending = f", only: {kinds}." if kinds else "."
    return InputError(
        f"{source} holds no {_kind_names()}{ending}",
        "Give the file that you would pass to `kubectl create -f` to start the training.",
    )


def _unsupported(name: str) -> InputError:
    return InputError(f"{name} is not supported.", f"Give a {_kind_names()}.")


def _kind_of(manifest: Manifest) -> type[Workload] | None:
    group = str(manifest.get("apiVersion")).rpartition("/")[0]
    named = (kind for kind in KINDS if manifest.get("kind") == kind.resource.kind)
    return next((kind for kind in named if not _is_namesake(kind, group)), None)


def _is_namesake(kind: type[Workload], group: str) -> bool:
    """Volcano and others have a Job of their own."""
    return kind is JobWorkload and group not in ("", "batch", "v1.batch")


def _kind_name(manifest: Manifest) -> str:
    kind = str(manifest.get("kind"))
    return f"The Job of {manifest.get('apiVersion')}" if kind == JobWorkload.resource.kind else kind


def _kind_names() -> str:
    names = [kind.resource.kind for kind in KINDS]
    return f"{', '.join(names[:-1])} or {names[-1]}"
