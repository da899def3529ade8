"""Finds the job that a verb's NAME or `-f FILE` stands for."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_zentune.cli.options import STDIN
from kubectl_zentune.cli.terminal.output import warn
from kubectl_zentune.config.loading import read_file
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES
from kubectl_zentune.lookup.live_job import fetch_workload
from kubectl_zentune.lookup.references import lacking_references, resolve_references
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.results.job_file import JobFile
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import kind_named

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster


def connect_to(connection: ConnectionOptions) -> Cluster:
    from kubectl_zentune.kube.cluster import connect  # slow to import, and many runs need no cluster

    return connect(connection)


def live_job(cluster: Cluster, target: str) -> Workload:
    kind, _, name = target.rpartition("/")
    if target.endswith((".yaml", ".yml", ".json")):
        raise InputError(f"'{target}' looks like a file, not a job's name.", f"Use -f {target}")
    if not name:
        raise InputError(f"'{target}' names no job.", "Give NAME, or KIND/NAME.")
    return fetch_workload(cluster, name, cluster.namespace, kind_named(kind) if kind else None)


def job_file(path: Path) -> JobFile:
    if path == STDIN:
        return JobFile.parse(sys.stdin.buffer.read(MAX_MANIFEST_BYTES + 1), "standard input")
    return JobFile.parse(read_file(path), str(path))


def job_in(file: JobFile, connection: ConnectionOptions, cluster: Cluster | None) -> Workload:
    """The file's job, with what it refers to from the file or else from the cluster."""
    own = file.job.metadata.get("namespace")
    if own and connection.namespace not in (None, own):
        raise InputError(
            f"The job in {file.source} has the namespace '{own}', but -n says '{connection.namespace}'.",
            "Leave -n out, or say where trials run with --submit-namespace.",
        )
    namespace = own or connection.namespace or (cluster.namespace if cluster else None)
    job = file.job.with_manifest(
        file.job.manifest | {"metadata": file.job.metadata | {"namespace": namespace}}
    )
    return resolve_references(job if namespace else file.job, file.documents, cluster, namespace)


def completed(job: Workload, connection: ConnectionOptions, *, runs_here: bool = False) -> Workload:
    """For work that needs no cluster: asks the configured one only if the job lacks something it requires."""
    if not (lacking := lacking_references(job)):
        return job
    try:
        asked = resolve_references(job, (), connect_to(connection), job.metadata.get("namespace"))
    except ClusterError as error:
        warn(f"The cluster could not be asked for the {lacking[0].resource.kind}. {error.message}")
        return job
    except InputError:
        if connection.kubeconfig or connection.context or connection.cluster or connection.user:
            raise
        return job  # no cluster is configured
    if runs_here and lacking_references(asked):
        with suppress(InputError):  # what a cluster lacks need not stop a job that can run here without it
            job.validate()
            return job
    return asked
