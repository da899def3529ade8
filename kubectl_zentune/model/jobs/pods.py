"""Kubernetes, as far as all layers need to know it: objects, pod sets and our labels."""

from dataclasses import dataclass
from typing import Any

Manifest = dict[str, Any]

STUDY_LABEL = "zentune/study-id"
TRIAL_LABEL = "zentune/trial"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
CONFIG_ANNOTATION = "zenith-tune/optimization-config"
CREATED_BY_ANNOTATION = "zenith-tune/created-by"
SCHEMA_KIND = "OpenAPISchema"  # a reference to what the cluster's version of the job's CRD accepts


@dataclass(frozen=True)
class Resource:
    """A type of object in the Kubernetes API."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool = True


@dataclass(frozen=True)
class Reference:
    """An object that a job refers to, by name or by label."""

    resource: Resource
    name: str = ""
    label_selector: str = ""
    required: bool = True


@dataclass(frozen=True)
class PodSet:
    """The pods of one job that share a template."""

    name: str
    replicas: int
    template: Manifest  # a pod template: `metadata` and `spec`
    container: str | None  # the training container; None for a set that only prepares, such as an initializer
    only_launches: bool = False  # it starts or directs the training, which uses other pods' resources

    @property
    def pod(self) -> Manifest:
        pod: Manifest = self.template["spec"]
        return pod

    @property
    def trainer(self) -> Manifest:
        """The training container itself."""
        containers: list[Manifest] = self.pod["containers"]
        return next(each for each in containers if each.get("name") == self.container)
