"""Kubeflow's PyTorchJob."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.isolation.pod_labels import service_references
from kubectl_zentune.knobs import container as knobs
from kubectl_zentune.knobs import field_paths
from kubectl_zentune.knobs.program_view import common_view
from kubectl_zentune.knobs.resources import RESOURCE_FIELDS, locate_resource, with_resource
from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import KnobKind, KnobLocation, Setting
from kubectl_zentune.model.manifests import dig, overwrite
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.model.pods import Manifest, PodSet, Reference, Resource
from kubectl_zentune.model.program import ProgramView
from kubectl_zentune.model.trial import TrialIdentity
from kubectl_zentune.pods import metadata
from kubectl_zentune.pods.kueue import admission_references
from kubectl_zentune.pods.references import config_map_references, needed_by
from kubectl_zentune.pods.validation import check_api_version
from kubectl_zentune.workloads.base import IsolatedTrial, JobState, Replica, Workload
from kubectl_zentune.workloads.pytorchjob import trial
from kubectl_zentune.workloads.pytorchjob.size import Sizer, scale_gang_resources
from kubectl_zentune.workloads.pytorchjob.spec import (
    API_VERSION,
    CONTAINER,
    MASTER,
    ROLES_PATH,
    SCHEMA,
    WORKER,
    Role,
    check_runnable,
    editor_for,
    is_elastic,
    operator_env,
    roles_of,
)


class PyTorchJobWorkload(Workload):
    resource = Resource(API_VERSION, "PyTorchJob", "pytorchjobs")

    def wanted_references(self) -> list[Reference]:
        roles = roles_of(self.manifest)
        return [
            *admission_references(self.manifest),
            *config_map_references(role.pod for role in roles),
            *service_references(role.spec["template"] for role in roles),
        ]

    def validate(self) -> None:
        check_api_version(self.manifest, self.resource)
        check_runnable(self.manifest)

    def clone(self) -> Self:
        return self.with_manifest(trial.cloned(self.manifest, self.references))

    def locate(self, kind: KnobKind, target: str, program: str | None = None) -> list[KnobLocation]:
        if kind == "field" and target in ("nodes", "nproc"):
            sizer = Sizer(self.manifest, self.references, program)
            return sizer.locate_nodes() if target == "nodes" else sizer.locate_nproc()
        if kind == "field" and target not in RESOURCE_FIELDS:
            return [field_paths.locate_path(self.manifest, self._path(target))]
        locations = []
        for role in roles_of(self.manifest):
            with knobs.about(role.name):
                if kind == "field":
                    location = locate_resource(role.container.get("resources"), target)
                else:
                    location = knobs.locate_knob(self._editor(role, program), kind, target)
            locations.append(replace(location, where=f"{role.name}: {location.where}"))
        return locations

    def with_settings(self, settings: Sequence[Setting], program: str | None = None) -> Self:
        job = super().with_settings(settings, program)
        scale_gang_resources(self.manifest, job.manifest)
        return job

    def _with_setting(self, setting: Setting, program: str | None) -> Manifest:
        if setting.kind == "field" and setting.target not in RESOURCE_FIELDS:
            return self._with_field(setting.target, setting.text, program)
        for role in roles_of(self.manifest):
            container = role.container
            if setting.kind == "field":
                container["resources"] = with_resource(
                    container.get("resources"), setting.target, setting.text
                )
                continue
            with knobs.about(role.name):
                overwrite(container, knobs.with_knob(self._editor(role, program), setting).container)
        return self.manifest

    def _with_field(self, target: str, text: str, program: str | None) -> Manifest:
        sizer = Sizer(self.manifest, self.references, program)
        if target in ("nodes", "nproc"):
            return sizer.with_nodes(text) if target == "nodes" else sizer.with_nproc(text)
        path = self._path(target)
        if field_paths.dotted(path) == f"{ROLES_PATH}.{WORKER}.replicas" and (workers := as_count(text)):
            return sizer.with_nodes(str(workers + len(roles_of(self.manifest)) - 1))
        return field_paths.with_path(self.manifest, path, text)

    def _path(self, target: str) -> field_paths.Path:
        if trial.SET_IN_TRIALS.fullmatch(target):
            raise InputError(f"Every trial sets {target} itself, to stay harmless.", "Tune another field.")
        return field_paths.resolve_path(self.manifest, target, SCHEMA)

    def _editor(self, role: Role, program: str | None) -> Editor:
        return editor_for(self.manifest, role, self.references, program)

    def trial_name(self, study: str, study_id: str, number: int, attempt: int = 0) -> str:
        return metadata.trial_name(study, study_id, number, attempt, trial.name_limit(self.manifest))

    def _trial(self, identity: TrialIdentity, protection: Protection, program: str | None) -> IsolatedTrial:
        return trial.trial_of(self.manifest, self.references, identity, protection, program)

    def as_export(self) -> Manifest:
        return trial.exported(self.manifest, self.references, self.name)

    def pod_sets(self) -> list[PodSet]:
        roles = [role for role in roles_of(self.manifest) if role.replicas != 0]
        return [PodSet(role.name, role.replicas or 1, role.spec["template"], CONTAINER) for role in roles]

    def replica_names(self) -> list[str]:
        return [name for name, _ in self._replicas()]

    def _replicas(self) -> list[tuple[str, PodSet]]:
        return [
            (f"{each.name.lower()}-{index}", each)
            for each in self.pod_sets()
            for index in range(each.replicas)
        ]

    def replica_of(self, pod: Manifest) -> str | None:
        role, index = (
            dig(pod, "metadata", "labels", f"training.kubeflow.org/replica-{key}")
            for key in ("type", "index")
        )
        return f"{str(role).lower()}-{index}" if role and index is not None else None

    def pod_selector(self) -> str:
        return f"{trial.JOB_NAME_LABEL}={self.name}"

    def is_finished(self, succeeded: frozenset[str]) -> bool:
        if roles_of(self.manifest)[0].name == MASTER:
            return "master-0" in succeeded
        names = set(self.replica_names())
        return bool(names & succeeded) if is_elastic(self.manifest) else names <= succeeded

    def state(self) -> JobState:
        is_suspended = bool(dig(self.manifest, "spec", "runPolicy", "suspend"))
        return JobState.of(self.manifest, success="Succeeded", is_suspended=is_suspended)

    def queue(self) -> str | None:
        return metadata.queue_of(self.manifest)

    def needed_objects(self) -> list[Reference]:
        return needed_by(role.pod for role in roles_of(self.manifest))

    def local_replicas(self, port: int) -> list[Replica]:
        return [
            Replica(
                name,
                pod_set,
                {key: value or "" for key, value in operator_env(self.manifest, rank, port).items()},
            )
            for rank, (name, pod_set) in enumerate(self._replicas())
        ]

    def program_view(self, program: str | None = None) -> ProgramView:
        editors = [self._editor(role, program) for role in roles_of(self.manifest)]
        return common_view(editors, Sizer(self.manifest, self.references, program).nproc())
