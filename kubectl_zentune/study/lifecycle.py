"""Proposes, begins and resumes studies: puts the plan, the store, the lock and the backend together."""

from __future__ import annotations

import dataclasses
import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import optuna

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.lookup.live_job import read_logs
from kubectl_zentune.model.errors import ClusterError, InputError
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.planning.hooks import HookError, Hooks
from kubectl_zentune.planning.planner import make_plan, revise_plan
from kubectl_zentune.planning.space_checks import first_point
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.locks import StudyLock
from kubectl_zentune.storage.record import BackendName, RunLocation, Source, StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.trial_builder import TrialBuilder
from kubectl_zentune.workloads.base import Workload

if TYPE_CHECKING:
    from kubectl_zentune.backends.waiting.capacity_monitor import CapacityMonitor
    from kubectl_zentune.kube.cluster import Cluster

_REHEARSALS = 20  # a converter may prune some points on purpose
_LOG_HEAD_BYTES = 1 << 18


@dataclass(frozen=True)
class Request:
    source: Workload
    settings: Settings
    cluster: Cluster | None = None  # None for the local backend, and for a dry run that needs no cluster
    backend: BackendName = "kubernetes"
    hooks: Hooks = field(default_factory=Hooks)
    study: str | None = None
    keep_trials: bool = False
    documents: Sequence[Manifest] = ()  # of the source's file
    file: str | None = None


@dataclass(frozen=True)
class Proposal:
    """A study that does not exist yet."""

    folder: Path
    facts: StudyRecord


def propose(request: Request, plan: Plan | None = None) -> Proposal:
    source, settings, cluster = request.source, request.settings, request.cluster
    study_id = secrets.token_hex(8)
    name = request.study or f"{source.name}-{study_id[:5]}"
    plan = plan or make_plan(source, settings, request.hooks, _log_for_presets(request), request.documents)
    if "$" in source.name:
        raise InputError(
            f"The job's name, '{source.name}', holds a placeholder.",
            "Fill in the template first, as in `envsubst < FILE | kubectl zentune tune -f - ...`.",
        )
    folders.check_study_name(name)
    namespace = (
        settings.submit_namespace or source.metadata.get("namespace") or (cluster and cluster.namespace)
    )
    config_maps = [document for document in request.documents if document.get("kind") == "ConfigMap"]
    facts = StudyRecord(
        study_id=study_id,
        created_at=time.time(),
        source=Source(
            source.manifest,
            source.references,
            config_maps if request.backend == "local" else [],
            request.file,
        ),
        plan=plan,
        site=RunLocation(
            backend=request.backend,
            server=cluster.server if cluster else None,
            context=cluster.context if cluster else None,
            namespace=namespace or None,
            keep_trials=request.keep_trials,
            wait_resources=bool(settings.wait_resources),
        ),
        hooks_file=request.hooks.file,
        has_converter=request.hooks.convert is not None,
        has_extractor=request.hooks.extract is not None,
    )
    return Proposal(folders.state_folder(settings.output_dir) / name, facts)


def _log_for_presets(request: Request) -> str:
    """The start of a live job's log. Presets do without it where it cannot be read."""
    is_live = "uid" in request.source.metadata and request.file is None
    if request.settings.variables or request.hooks.convert or not (request.cluster and is_live):
        return ""
    head = b""
    with suppress(ClusterError, InputError):
        for _, chunks in itertools.islice(read_logs(request.cluster, request.source), 1):
            for chunk in chunks:
                if len(head := head + chunk) > _LOG_HEAD_BYTES:
                    break
    return head.decode(errors="replace")


def first_trial(proposal: Proposal, hooks: Hooks) -> Workload:
    """The first search trial's job, made without a trace. A converter that raises is refused here."""
    plan = proposal.facts.plan
    builder = TrialBuilder(proposal.folder.name, proposal.facts)
    record = TrialRecord(int(plan.baseline), "search", first_point(plan) if plan.knobs else {})
    if hooks.convert is None:
        return builder.finished(builder.tuned(record.params), record)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(plan.seed))
    study.enqueue_trial(plan.default_params)
    for _ in range(_REHEARSALS):
        trial = study.ask()
        try:
            job = builder.converted(trial, record.params, hooks)
        except optuna.TrialPruned:
            continue
        except HookError as error:
            raise InputError(error.message, error.hint) from error
        return builder.finished(job, dataclasses.replace(record, params=record.params | trial.params))
    raise InputError(
        f"job_converter pruned {_REHEARSALS} trials in a row.", "Narrow the space that it suggests."
    )


def backend_for(
    facts: StudyRecord,
    cluster: Cluster | None,
    documents: Sequence[Manifest] = (),
    room: CapacityMonitor | None = None,
) -> Backend:
    """Studies that wait for resources side by side share a `room`."""
    # Imported late: a local study does not pay for the Kubernetes client.
    if facts.site.backend == "local":
        from kubectl_zentune.backends.local.backend import LocalBackend

        others = [document for document in documents if document.get("kind") != "ConfigMap"]
        return LocalBackend([*facts.source.config_maps, *others])
    from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend

    assert cluster is not None and facts.site.namespace
    kind = type(facts.source.workload())
    place = (cluster, facts.site.namespace, facts.study_id)
    backend = KubernetesBackend(*place, kind, keep_trials=facts.site.keep_trials)
    if not facts.site.wait_resources:
        return backend
    from kubectl_zentune.backends.waiting.backend import CapacityWaitingBackend

    sizes_vary = facts.has_converter or any(knob.kind == "field" for knob in facts.plan.knobs)
    return CapacityWaitingBackend(backend, *place, room, sizes_vary=sizes_vary)


def refuse_existing(folder: Path) -> None:
    if (folder / folders.DATABASE).exists():
        raise InputError(
            f"The study '{folder.name}' already exists in {folder.parent}.",
            f"Go on with --resume {folder.name}, or pick another name with --study.",
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = StudyLock(folder)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def begin(proposal: Proposal) -> Iterator[StudyStore]:
    folders.make_study_folder(proposal.folder)
    with _locked(proposal.folder):
        refuse_existing(proposal.folder)
        with closing(StudyStore.create(proposal.folder, proposal.facts)) as store:
            yield store


@contextmanager
def reopen(database: Path, facts_if_foreign: StudyRecord | None = None) -> Iterator[StudyStore]:
    with _locked(database.parent), closing(StudyStore.open(database, facts_if_foreign)) as store:
        yield store


def resume_with(
    store: StudyStore, settings: Settings, cluster: Cluster | None, *, keep_trials: bool = False
) -> None:
    """Apply the options of a resume, or refuse them."""
    site = store.facts.site
    if cluster:
        _check_same_cluster(store, cluster)
    if settings.submit_namespace not in (None, site.namespace):
        raise InputError(
            f"The study '{store.name}' runs in the namespace '{site.namespace}'.",
            "Leave --submit-namespace out.",
        )
    plan = revise_plan(store.facts.plan, settings, store.name)
    store.facts.source.workload().clone().safety_notes(plan.protection, plan.program)
    waits = site.wait_resources if settings.wait_resources is None else settings.wait_resources
    site = dataclasses.replace(site, keep_trials=site.keep_trials or keep_trials, wait_resources=waits)
    store.update(plan=plan, site=site)


def check_same_hooks(store: StudyStore, hooks: Hooks, hint: str) -> None:
    if (bool(hooks.convert), bool(hooks.extract)) != (store.facts.has_converter, store.facts.has_extractor):
        raise InputError(f"The study '{store.name}' began with other hooks.", hint)


def check_resumed(store: StudyStore, backend: Backend) -> list[str]:
    """Find out that trials cannot run before the next one does. Returns warnings."""
    unused_number = max((trial.number for trial in store.history), default=0) + 1
    return backend.check(TrialBuilder(store.name, store.facts).unchanged(unused_number))


def _check_same_cluster(store: StudyStore, cluster: Cluster) -> None:
    site = store.facts.site
    if cluster.server != site.server:
        is_other_context = site.context not in (None, cluster.context)
        raise InputError(
            f"The study '{store.name}' runs on {site.server}, but this connection goes to {cluster.server}.",
            f"Pass --context {site.context}."
            if is_other_context
            else "Pass the kubeconfig that it began with.",
        )


def clean_study(folder: Path, connect: Callable[[], Cluster]) -> list[str]:
    """Delete an idle study's jobs. Returns their names."""
    with reopen(folder / folders.DATABASE) as store:
        if store.facts.site.backend == "local":
            return []  # its processes ended with the plugin
        _check_same_cluster(store, connect())
        with closing(backend_for(store.facts, connect())) as backend:
            return backend.clean()
