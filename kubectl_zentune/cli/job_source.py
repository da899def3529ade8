"""Finds the job that a verb's NAME or `-f FILE` stands for."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_zentune.cli.options import STDIN
from kubectl_zentune.cli.terminal.output import warn
from kubectl_zentune.config.loading import read_file
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES
from kubectl_zentune.lookup.given_files import differing_from
from kubectl_zentune.lookup.live_job import fetch_workload
from kubectl_zentune.lookup.references import lacking_references, resolve_references, unread_references
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.model.jobs.pods import Reference
from kubectl_zentune.pods.references import CONFIG_MAPS, objects_of
from kubectl_zentune.results.user_files import UserFile, UserFiles
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import kind_named

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster

_OPTIONAL_WAIT_SECONDS = 2.0  # a cluster in reach answers sooner; one behind a closed VPN never does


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


def read_files(paths: Sequence[Path]) -> UserFiles:
    distinct = {path if path == STDIN else path.resolve(): path for path in paths}
    return UserFiles([_read(path) for path in distinct.values()])


def _read(path: Path) -> UserFile:
    if path == STDIN:
        return UserFile.parse(sys.stdin.buffer.read(MAX_MANIFEST_BYTES + 1), "standard input")
    return UserFile.parse(read_file(path), str(path))


def job_in(
    job: Workload, files: UserFiles, connection: ConnectionOptions, cluster: Cluster | None
) -> Workload:
    """The job with what it refers to, from the files or else from the cluster."""
    own = job.metadata.get("namespace")
    if own and connection.namespace not in (None, own):
        raise InputError(
            f"The job in {files.source} has the namespace '{own}', but -n says '{connection.namespace}'.",
            "Leave -n out, or say where trials run with --submit-namespace.",
        )
    namespace = own or connection.namespace or (cluster.namespace if cluster else None)
    place = {"metadata": job.metadata | {"namespace": namespace}} if namespace else {}
    job = type(job)(job.manifest | place)
    resolved = resolve_references(job, files.documents, cluster, namespace)
    if cluster is None or not objects_of(files.documents, CONFIG_MAPS):
        return resolved
    others = [document for document in files.documents if document.get("kind") != CONFIG_MAPS.kind]
    return differing_from(resolved, resolve_references(job, others, cluster, namespace).references)


def completed(
    job: Workload, connection: ConnectionOptions, *, runs_here: bool = False, is_dry_run: bool = False
) -> Workload:
    """For work that needs no cluster: asks the configured one only if the job lacks something it requires.

    A dry run of trials on a cluster also asks for ConfigMaps, as they shape the plan, but does not wait long.
    """
    shows_plan = is_dry_run and not runs_here
    wanted = lacking_references(job) or (_unread_config_maps(job) if shows_plan else [])
    asked = _asked(job, connection, wanted[0]) if wanted else job
    if runs_here and lacking_references(asked):
        with suppress(InputError):  # what a cluster lacks need not stop a job that can run here without it
            job.validate()
            return job
    unread = ", ".join(dict.fromkeys(each.name for each in _unread_config_maps(asked)))
    if shows_plan and unread:
        warn(
            f"This dry run has not read the ConfigMap {unread}, so a real study may tune and "
            "protect more. Add its manifest with another -f, or check -n and --context."
        )
    return asked


def _asked(job: Workload, connection: ConnectionOptions, wanted: Reference) -> Workload:
    try:
        if wanted.required:
            cluster = connect_to(connection)
        else:
            seconds = connection.request_timeout or _OPTIONAL_WAIT_SECONDS
            cluster = connect_to(replace(connection, request_timeout=seconds))
            cluster.retry_seconds = 0
        return resolve_references(job, (), cluster, job.metadata.get("namespace"))
    except ClusterError as error:
        warn(f"The cluster could not be asked for the {wanted.resource.kind}. {error.message}")
    except InputError:  # with none of these options, no cluster is configured
        if connection.kubeconfig or connection.context or connection.cluster or connection.user:
            raise
    return job


def _unread_config_maps(job: Workload) -> list[Reference]:
    return [each for each in unread_references(job) if each.resource == CONFIG_MAPS]
