"""Refuses a manifest of any kind that has a wrong shape or value, and names the field."""

import re
from typing import Any

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import all_containers, dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.units import quantity

_PLACEHOLDER = re.compile(r"\$\{?\w|\{\{|<[\w -]+>")
_FILL_IN = "Fill in the template first, as in `envsubst < FILE | kubectl zentune tune -f - ...`."
_KINDS: dict[type, str] = {dict: "a mapping", list: "a list", str: "a string"}
_LISTS_OF_MAPPINGS = (
    "containers", "initContainers", "volumes", "schedulingGates", "imagePullSecrets", "env", "envFrom",
    "volumeMounts", "volumeDevices", "ports", "items", "sources", "topologySpreadConstraints",
    "matchExpressions",
)  # fmt: skip
_MAPPINGS = ("resources", "requests", "limits", "exec", "valueFrom", "persistentVolumeClaim")
_FREE_KEYS = ("labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes", "options")


def shaped(value: Any, kind: type, path: str) -> Any:
    """`value` if it is of this kind; an empty one for None."""
    if value is not None and not isinstance(value, kind):
        hint = "Put it in quotes." if kind is str else "Check its indentation and its dashes."
        raise InputError(f"{path} must be {_KINDS[kind]}.", hint)
    return kind() if value is None else value


def shaped_at(holder: Manifest, path: str, *keys: str) -> Manifest:
    """The mapping under these keys, if all on the way to it are mappings too."""
    for key in keys:
        path = f"{path}.{key}"
        holder = shaped(holder.get(key), dict, path)
    return holder


def mappings(value: Any, path: str) -> list[Manifest]:
    items = shaped(value, list, path)
    return [shaped(item or "", dict, f"{path}[{index}]") for index, item in enumerate(items)]


def check_metadata_shape(metadata: Any, path: str) -> None:
    shaped(shaped(metadata, dict, path).get("namespace"), str, f"{path}.namespace")
    for key in ("labels", "annotations"):
        for name in shaped(dig(metadata, key), dict, f"{path}.{key}"):
            shaped(name, str, f"The key {name} in {path}.{key}")


def check_template_shape(template: Any, path: str) -> None:
    """Enough for the template to be read and edited. Its values may still be placeholders."""
    check_metadata_shape(shaped(template, dict, path).get("metadata"), f"{path}.metadata")
    check_fields(shaped(dig(template, "spec"), dict, f"{path}.spec"), f"{path}.spec")


def check_pod_template(template: Any, path: str) -> None:
    """Its shape, for a kind that does not fix the name of the training container."""
    check_template_shape(template, path)
    containers = dig(template, "spec", "containers")
    if not containers or not all(each.get("name") and isinstance(each["name"], str) for each in containers):
        raise InputError(f"{path}.spec needs containers, each with a name.", "Check its indentation.")


def check_fields(holder: Manifest, path: str) -> None:
    """A field's name decides its shape, wherever in a pod it stands."""
    for key, value in holder.items():
        where = f"{path}.{key}"
        if key in _LISTS_OF_MAPPINGS:
            for index, item in enumerate(mappings(value, where)):
                check_fields(item, f"{where}[{index}]")
        elif key in ("command", "args", "values"):
            for index, word in enumerate(shaped(value, list, where)):
                _check_scalar(word, f"{where}[{index}]")
        elif key in ("name", "key", "value", "workingDir"):
            _check_scalar(shaped(value, str, where) if key == "workingDir" else value, where)
        elif key in _MAPPINGS or (isinstance(value, dict) and key not in _FREE_KEYS):
            check_fields(shaped(value, dict, where), where)


def _check_scalar(value: Any, path: str) -> None:
    if isinstance(value, dict | list):
        shaped(value, str, path)


def check_pod_values(pod: Manifest, owner: str) -> None:
    """What would keep a pod of the right shape from running."""
    for container in all_containers(pod):
        where = f"the container '{container.get('name')}' of {owner}"
        if not container.get("image"):
            raise InputError(f"There is no image in {where}.", "Add `image:` to it.")
        for key in ("requests", "limits"):
            for name, amount in (dig(container, "resources", key) or {}).items():
                parsed = quantity(0 if amount is None else amount)
                if parsed is None or parsed < 0:
                    path = f"resources.{key}.{name} in {where}"
                    raise _bad_value(path, amount, "a quantity such as 2 or 8Gi")


def check_count(value: Any, path: str, least: int = 1) -> None:
    """For a field that is a whole number where it is given."""
    if value is not None and (type(value) is not int or value < least):
        raise _bad_value(path, value, f"a whole number from {least} up, with no quotes")


def check_filled_in(value: Any, path: str) -> None:
    if isinstance(value, str) and _PLACEHOLDER.search(value):
        raise InputError(f"{path} is the placeholder '{value}'.", _FILL_IN)


def _bad_value(path: str, value: Any, wanted: str) -> InputError:
    check_filled_in(value, path)
    return InputError(f"{path} cannot be {value!r}.", f"Write {wanted}.")
