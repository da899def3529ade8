"""The one way to start a study: `prepare` a new one or `resume` a stored one, then `check` and `run` it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_zentune.backends.base import Backend
from kubectl_zentune.config.loading import annotation_warnings
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.planning.advice import study_warnings
from kubectl_zentune.planning.planner import replan, revise_plan
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.listing import read_stored, reading
from kubectl_zentune.storage.locks import locked
from kubectl_zentune.storage.record import RunLocation, StudyRecord, from_json
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import second_stage
from kubectl_zentune.study.clock import Clock
from kubectl_zentune.study.history import choosing
from kubectl_zentune.study.loop import Controls, StudyLoop, StudyOutcome
from kubectl_zentune.study.request import Inputs, Request, first_trial, record_for, with_priority_classes
from kubectl_zentune.study.trials.builder import CannotCarryProbe, TrialBuilder
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.workloads.base import Workload

if TYPE_CHECKING:
    from kubectl_zentune.kube.cluster import Cluster

_NO_PROBE = "Trials run without the probe, and are measured by their logs alone."


@dataclass(eq=False)
class Study:
    """A study that is ready to run."""

    folder: Path
    facts: StudyRecord
    inputs: Inputs
    next_trial: Workload
    is_new: bool = False
    notes: Sequence[str] = ()
    controls: Controls = field(default_factory=Controls)

    def warnings(self) -> list[str]:
        """What the manifest and the plan give reason to say. Needs no cluster."""
        source = self.facts.source.workload()
        return [*annotation_warnings(source.manifest), *study_warnings(source, self.facts.plan), *self.notes]

    def baseline_trial(self) -> Workload:
        return TrialBuilder(self.folder.name, self.facts).unchanged(0)

    @cached_property
    def _backend(self) -> Backend:
        return _backend_for(self.facts, self.inputs)

    def check(self) -> list[str]:
        """Create nothing, and raise if trials are certain not to run. Returns the backend's warnings."""
        try:
            return self._backend.check(self.next_trial)
        except InputError as error:
            if not (self.is_new and self.facts.plan.probe and self.inputs.cluster):
                raise
            refusal = error.message
        self.facts = _without_probe(self.facts)
        self.next_trial = first_trial(self.folder.name, self.facts, self.inputs.hooks)
        return [*self._backend.check(self.next_trial), f"{_NO_PROBE} {refusal}"]

    def run(self, store: StudyStore, observer: Observer, *, baseline_only: bool = False) -> StudyOutcome:
        return StudyLoop(
            store,
            self._backend,
            Clock(),
            hooks=self.inputs.hooks,
            sampler=self.inputs.sampler,
            observer=observer,
            controls=self.controls,
            baseline_only=baseline_only,
        ).run()


def prepare(request: Request, inputs: Inputs) -> Study:
    """A new study, planned and with its first trial built. Nothing is stored or created."""
    settings, named = request.settings, None
    home = folders.state_folder(settings.output_dir)
    if request.start_from is not None:
        named = choosing.read_named(home, request.start_from)
        request = replace(request, settings=choosing.with_its_question(settings, named))
    folder, facts = record_for(request, inputs)
    _refuse_existing(folder)
    if inputs.sampler is None:
        facts = replace(facts, earlier=choosing.for_new_study(home, facts, settings, named))
    notes = []
    try:
        trial = first_trial(folder.name, facts, inputs.hooks)
    except CannotCarryProbe as error:
        facts = _without_probe(facts)
        trial = first_trial(folder.name, facts, inputs.hooks)
        notes.append(f"{_NO_PROBE} {error.message}")
    return Study(folder, facts, inputs, trial, is_new=True, notes=notes)


def _without_probe(facts: StudyRecord) -> StudyRecord:
    return replace(facts, plan=replace(facts.plan, probe=False))


def resume(
    store: StudyStore,
    settings: Settings,
    inputs: Inputs,
    *,
    keep_trials: bool = False,
    start_from: str | None = None,
) -> Study:
    """A stored study with the limits in `settings`. Anything else that differs is refused."""
    facts, site = store.facts, store.facts.site
    inputs.hooks.check_same(facts.plan, store.name)
    if inputs.cluster:
        _check_same_cluster(store.name, site, inputs.cluster)
    if settings.submit_namespace not in (None, site.namespace):
        raise InputError(
            f"The study '{store.name}' runs in the namespace '{site.namespace}'.",
            "Leave --submit-namespace out.",
        )
    waits = site.wait_resources if settings.wait_resources is None else settings.wait_resources
    # Once the search has begun, the space must not change, or its trials would no longer compare.
    plan, has_searched = facts.plan, any(trial.role == "search" for trial in store.history)
    if not has_searched:
        plan = replan(plan, facts.source.workload(), settings, second_stage.baseline_of(store))
    facts = replace(
        facts,
        plan=with_priority_classes(revise_plan(plan, settings, store.name), facts.source.workload(), inputs),
        site=replace(site, keep_trials=site.keep_trials or keep_trials, wait_resources=waits),
    )
    home = folders.state_folder(settings.output_dir)
    named = None if start_from is None else choosing.read_named(home, start_from)
    earlier = choosing.for_resume(facts, store.facts, settings, named, has_searched)
    facts = replace(facts, earlier=earlier)
    unused_number = max((trial.number for trial in store.history), default=0) + 1
    # Built before the new limits are stored, since it may refuse them.
    next_trial = TrialBuilder(store.name, facts).unchanged(unused_number)
    store.update(plan=facts.plan, site=facts.site, earlier=earlier)
    return Study(store.folder, facts, inputs, next_trial)


@contextmanager
def create(folder: Path, facts: StudyRecord) -> Iterator[StudyStore]:
    """Store a new study, and hold its lock."""
    folders.make_study_folder(folder)
    with locked(folder):
        _refuse_existing(folder)
        with closing(StudyStore.create(folder, facts)) as store:
            yield store


@contextmanager
def reopen(database: Path, facts_if_foreign: StudyRecord | None = None) -> Iterator[StudyStore]:
    """Open a stored study, and hold its lock."""
    with locked(database.parent), closing(StudyStore.open(database, facts_if_foreign)) as store:
        yield store


def clean_study(folder: Path, connect: Callable[[], Cluster]) -> list[str]:
    """Delete an idle study's jobs. Returns their names."""
    with locked(folder):
        with reading(folder):  # not through Optuna, which takes tens of milliseconds for each study
            facts = from_json(StudyRecord, read_stored(folder).facts)
        if facts.site.backend == "local":
            return []  # its processes ended with the plugin
        _check_same_cluster(folder.name, facts.site, connect())
        with closing(_backend_for(facts, Inputs(connect()))) as backend:
            return backend.clean()


def _backend_for(facts: StudyRecord, inputs: Inputs) -> Backend:
    # Imported late: a local study does not pay for the Kubernetes client.
    if facts.site.backend == "local":
        from kubectl_zentune.backends.local.backend import LocalBackend

        others = [document for document in inputs.documents if document.get("kind") != "ConfigMap"]
        return LocalBackend([*facts.source.config_maps, *others])
    from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend

    site = facts.site
    assert inputs.cluster is not None and site.namespace
    sizes_vary = facts.plan.open_ended or any(KNOB_KINDS[knob.kind].changes_spec for knob in facts.plan.knobs)
    return KubernetesBackend(
        inputs.cluster,
        site.namespace,
        facts.study_id,
        type(facts.source.workload()),
        keep_trials=site.keep_trials,
        wait_resources=site.wait_resources,
        monitor=inputs.capacity if site.wait_resources else None,
        sizes_vary=sizes_vary,
    )


def _refuse_existing(folder: Path) -> None:
    if (folder / folders.DATABASE).exists():
        raise InputError(
            f"The study '{folder.name}' already exists in {folder.parent}.",
            f"Go on with --resume {folder.name}, or pick another name with --study.",
        )


def _check_same_cluster(name: str, site: RunLocation, cluster: Cluster) -> None:
    if cluster.server == site.server:
        return
    hint = "Pass the kubeconfig that it began with."
    if site.context not in (None, cluster.context):
        hint = f"Pass --context {site.context}."
    raise InputError(
        f"The study '{name}' runs on {site.server}, but this connection goes to {cluster.server}.", hint
    )
