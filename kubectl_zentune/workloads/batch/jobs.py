"""The spec of a batch Job, alone or as a JobSet's template."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from kubectl_zentune.knobs.sizing import as_count
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.pods import validation

INDEX_LABEL = "batch.kubernetes.io/job-completion-index"
INDEX_VARIABLE = "JOB_COMPLETION_INDEX"


@dataclass(frozen=True)
class BatchJob:
    """`spec` is the manifest's own mapping."""

    name: str  # of its pod set
    path: str  # of `spec`, for messages
    spec: Manifest
    is_indexed: bool
    copies: int = 1  # a JobSet may make several Jobs of one template

    @classmethod
    def read(cls, name: str, path: str, spec: object, default_mode: str, copies: int = 1) -> BatchJob:
        """Refuses a spec that is not in shape to be read."""
        checked = validation.shaped(spec, dict, path)
        validation.check_pod_template(checked.get("template"), f"{path}.template")
        policy = validation.shaped_at(checked, path, "successPolicy")
        validation.mappings(policy.get("rules"), f"{path}.successPolicy.rules")
        return cls(name, path, checked, (checked.get("completionMode") or default_mode) == "Indexed", copies)

    @property
    def template(self) -> Manifest:
        template: Manifest = self.spec["template"]
        return template

    @property
    def pod(self) -> Manifest:
        pod: Manifest = self.template["spec"]
        return pod

    @property
    def pods(self) -> int:
        """Those of one Job that run at the same time."""
        parallelism = as_count(self.spec.get("parallelism")) or 1
        return min(parallelism, as_count(self.spec.get("completions")) or parallelism)

    def check_trains_as_one(self) -> None:
        completions = self.spec.get("completions") or self.pods
        if completions > self.pods:
            raise InputError(
                f"{self.path} runs {completions} pods in turns, {self.pods} at a time: they are not one run.",
                f"To tune one turn, set completions to {self.pods} in a copy of the file, and pass -f.",
            )
        if self.pods > 1 and not self.is_indexed:
            raise InputError(
                f"{self.path} runs {self.pods} pods that have no index, so they cannot be told apart.",
                f"Give it `completionMode: Indexed` and `completions: {self.pods}`.",
            )

    def has_succeeded(self, indexes: Collection[int]) -> bool:
        """Whether one Job is complete once the pods with these indexes have exited with 0."""
        for rule in dig(self.spec, "successPolicy", "rules") or []:
            listed = _listed_indexes(rule.get("succeededIndexes"), self.pods)
            if len(listed.intersection(indexes)) >= (as_count(rule.get("succeededCount")) or len(listed)):
                return True
        return len(indexes) >= self.pods

    def resize(self, pods: int) -> None:
        """Changes the spec."""
        if not self.is_indexed:
            raise InputError(
                "nodes cannot be tuned in a Job whose pods have no index.",
                "Give it `completionMode: Indexed`, and take each pod's rank from $JOB_COMPLETION_INDEX.",
            )
        self.spec.update(parallelism=pods, completions=pods)


def index_of(pod: Manifest) -> int:
    """0 for the pod of a Job that is not Indexed."""
    return as_count(marks_of(pod).get(INDEX_LABEL)) or 0


def marks_of(pod: Manifest) -> Manifest:
    """Controllers have moved some of their marks from annotations to labels."""
    marks: Manifest = (dig(pod, "metadata", "annotations") or {}) | (dig(pod, "metadata", "labels") or {})
    return marks


def _listed_indexes(text: object, pods: int) -> set[int]:
    """Those of a text such as `0,2-3`; all where it names none."""
    listed: set[int] = set()
    for part in str(text).split(","):
        first, last = as_count(part.partition("-")[0]), as_count(part.rpartition("-")[2])
        if first is not None and last is not None:
            listed.update(range(first, min(last + 1, pods)))
    return listed or set(range(pods))
