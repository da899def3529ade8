"""Refuses a manifest that has the wrong shape, and names the field."""

from __future__ import annotations

import re
from typing import Any

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.units import quantity
from kubectl_zentune.workloads.templates import all_containers, dig

_PLACEHOLDER = re.compile(r"\$\{?\w|\{\{|<[\w -]+>")
_FILL_IN = "Fill in the template first, as in `envsubst < FILE | kubectl zentune tune -f - ...`."
_KINDS: dict[type, str] = {dict: "a mapping", list: "a list"}


def shaped(value: Any, kind: type, path: str) -> Any:
    """`value` if it is of this kind; an empty one for None."""
    if value is not None and not isinstance(value, kind):
        raise InputError(f"{path} must be {_KINDS[kind]}.", "Check its indentation and its dashes.")
    return kind() if value is None else value


def mappings(value: Any, path: str) -> list[Manifest]:
    return [
        shaped(item or "", dict, f"{path}[{index}]") for index, item in enumerate(shaped(value, list, path))
    ]


def check_metadata_shape(metadata: Any, path: str) -> None:
    for key in ("labels", "annotations"):
        shaped(shaped(metadata, dict, path).get(key), dict, f"{path}.{key}")


def check_template_shape(template: Any, path: str) -> None:
    """Enough for the template to be read and edited. Its values may still be placeholders."""
    check_metadata_shape(shaped(template, dict, path).get("metadata"), f"{path}.metadata")
    pod = shaped(dig(template, "spec"), dict, f"{path}.spec")
    for key in ("volumes", "schedulingGates"):
        mappings(pod.get(key), f"{path}.spec.{key}")
    for key in ("initContainers", "containers"):
        for index, container in enumerate(mappings(pod.get(key), f"{path}.spec.{key}")):
            check_container_shape(container, f"{path}.spec.{key}[{index}]")


def check_container_shape(container: Manifest, path: str) -> None:
    for key in ("command", "args"):
        for index, word in enumerate(shaped(container.get(key), list, f"{path}.{key}")):
            if isinstance(word, dict | list):
                raise InputError(f"{path}.{key}[{index}] must be a string.", "Put it in quotes.")
    for key in ("env", "envFrom", "volumeMounts", "volumeDevices", "ports"):
        mappings(container.get(key), f"{path}.{key}")
    resources = shaped(container.get("resources"), dict, f"{path}.resources")
    for key in ("requests", "limits"):
        shaped(resources.get(key), dict, f"{path}.resources.{key}")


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
                    raise _bad_value(
                        f"resources.{key}.{name} in {where}", amount, "a quantity such as 2 or 8Gi"
                    )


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
