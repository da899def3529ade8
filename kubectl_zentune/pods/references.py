"""The objects that a pod names: ConfigMaps, Secrets, claims and its service account."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from kubectl_zentune.model.jobs.manifests import all_containers, dig
from kubectl_zentune.model.jobs.pods import Manifest, Reference, Resource

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
SECRETS = Resource("v1", "Secret", "secrets")
SERVICES = Resource("v1", "Service", "services")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")


def objects_of(references: Sequence[Manifest], resource: Resource) -> list[Manifest]:
    return [each for each in references if each.get("kind") == resource.kind]


def needed_by(pods: Iterable[Manifest]) -> list[Reference]:
    """The objects that these pod specs name."""
    required: dict[tuple[Resource, str], bool] = {}
    for pod in pods:
        for resource, holder, key in _named_objects(pod):
            name = dig(holder, key)
            if name:
                identity = resource, str(name)
                required[identity] = required.get(identity, False) or not holder.get("optional")
    return [Reference(resource, name, required=needed) for (resource, name), needed in required.items()]


def config_map_references(pods: Iterable[Manifest]) -> list[Reference]:
    """A script or a variable in one of these may decide whether a knob takes effect."""
    return [replace(each, required=False) for each in needed_by(pods) if each.resource == CONFIG_MAPS]


def volume_sources(volume: Manifest) -> list[Manifest]:
    """The parts of a projected volume; any other is its own one part."""
    return dig(volume, "projected", "sources") or [volume]


def _named_objects(pod: Manifest) -> Iterator[tuple[Resource, Any, str]]:
    account = pod.get("serviceAccountName") or pod.get("serviceAccount")
    yield SERVICE_ACCOUNTS, {"name": account, "optional": account == "default"}, "name"
    for secret in pod.get("imagePullSecrets") or []:
        yield SECRETS, {"name": dig(secret, "name"), "optional": True}, "name"  # the kubelet goes on without
    for volume in pod.get("volumes") or []:
        yield CLAIMS, volume.get("persistentVolumeClaim"), "claimName"
        yield SECRETS, volume.get("secret"), "secretName"
        for source in volume_sources(volume):
            yield CONFIG_MAPS, dig(source, "configMap"), "name"
            yield SECRETS, dig(source, "secret"), "name"
    for container in all_containers(pod):
        for source in container.get("envFrom") or []:
            yield CONFIG_MAPS, source.get("configMapRef"), "name"
            yield SECRETS, source.get("secretRef"), "name"
        for entry in container.get("env") or []:
            yield CONFIG_MAPS, dig(entry, "valueFrom", "configMapKeyRef"), "name"
            yield SECRETS, dig(entry, "valueFrom", "secretKeyRef"), "name"
