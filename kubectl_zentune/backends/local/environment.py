"""A container's variables, as the kubelet would work them out."""

import math
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import takewhile

import psutil

from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.model.jobs.manifests import VARIABLE_REFERENCE, dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.process.environment import child_environment, is_bundle
from kubectl_zentune.model.units import quantity

LOOPBACK = "127.0.0.1"

_SYSTEM_FOLDERS = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"]
_PROBE_SECONDS = 20
_CAN_TRAIN = "from importlib.util import find_spec; assert find_spec('numpy') or find_spec('torch')"


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Kubernetes' rule: `$(NAME)` is replaced if the container defines it, and `$$` becomes `$`."""
    return VARIABLE_REFERENCE.sub(
        lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text
    )


def pod_fields(name: str, namespace: str, template: Manifest) -> dict[str, str]:
    """What a `fieldRef` can read."""
    fields = {
        "metadata.name": name,
        "metadata.namespace": namespace,
        "metadata.uid": name,
        "spec.nodeName": socket.gethostname(),
        "spec.serviceAccountName": template["spec"].get("serviceAccountName") or "default",
        **dict.fromkeys(("status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs"), LOOPBACK),
    }
    for group in ("labels", "annotations"):
        for key, value in (dig(template, "metadata", group) or {}).items():
            fields[f"metadata.{group}['{key}']"] = str(value)
    return fields


def container_variables(
    container: Manifest, fields: Mapping[str, str], sources: Sources, localize: Callable[[str], str]
) -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in container.get("envFrom") or []:
        for kind, key in (("ConfigMap", "configMapRef"), ("Secret", "secretRef")):
            for name, content in (sources.data(kind, source[key]) if source.get(key) else {}).items():
                variables[(source.get("prefix") or "") + name] = localize(os.fsdecode(content))
    for entry in container.get("env") or []:
        origin, value = entry.get("valueFrom") or {}, entry.get("value")
        if not origin or value:
            variables[entry["name"]] = expand(localize("" if value is None else str(value)), variables)
        elif "fieldRef" in origin:
            variables[entry["name"]] = fields.get(origin["fieldRef"].get("fieldPath"), "")
        elif "resourceFieldRef" in origin:
            variables[entry["name"]] = _resource(container, origin["resourceFieldRef"])
        for kind, key in (("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")):
            if key not in origin:
                continue
            found = sources.value(kind, origin[key], str(origin[key].get("key")))
            if found is not None:
                variables[entry["name"]] = localize(os.fsdecode(found))
    return variables


def _resource(container: Manifest, reference: Manifest) -> str:
    group, _, name = str(reference.get("resource")).partition(".")
    resources = container.get("resources") or {}
    amount = quantity({**(resources.get("limits") or {}), **(resources.get(group) or {})}.get(name))
    whole_machine = {"cpu": os.cpu_count() or 1, "memory": psutil.virtual_memory().total}
    unset = whole_machine.get(name, 0) if group == "limits" else 0
    return str(math.ceil((amount or unset) / (quantity(reference.get("divisor")) or 1)))


def without_login(words: list[str]) -> list[str]:
    """`bash -l` is for the image's profile. This machine's would reset PATH, and lose the user's Python."""
    if os.path.basename(words[0]) not in ("sh", "bash", "dash", "zsh"):
        return words
    options = list(takewhile(lambda word: re.fullmatch(r"-[A-Za-z-]+|pipefail", word), words[1:]))
    kept = (re.sub(r"^(-[A-Za-z]*)l", r"\1", word) for word in options if word not in ("-l", "--login"))
    return [words[0], *kept, *words[1 + len(options) :]]


def search_path(from_manifest: str) -> str:
    """The manifest's PATH is written for its image, so it only adds to the user's."""
    users = _with_own_python(os.environ.get("PATH", os.defpath)).split(os.pathsep)
    known = users + _SYSTEM_FOLDERS
    added = [folder for folder in from_manifest.split(":") if folder and folder not in known]
    return os.pathsep.join(added + users)


def _with_own_python(path: str) -> str:
    """The plugin's own Python comes last, unless the user's could run no training at all."""
    if is_bundle():
        return path
    own = os.path.dirname(sys.executable)
    theirs = shutil.which("python", path=path) or shutil.which("python3", path=path)
    activated = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"
    goes_last = activated or not theirs or os.path.dirname(theirs) == own or _can_train(theirs)
    return os.pathsep.join(filter(None, (path, own) if goes_last else (own, path)))


@lru_cache
def _can_train(python: str) -> bool:
    return output_of([python, "-c", _CAN_TRAIN], _PROBE_SECONDS) is not None


def output_of(argv: list[str], seconds: float) -> bytes | None:
    """What a program of this machine prints. None if it is missing, fails or takes too long."""
    env, null = child_environment(), subprocess.DEVNULL
    try:
        return subprocess.check_output(argv, env=env, stdin=null, stderr=null, timeout=seconds)
    except (OSError, subprocess.SubprocessError):
        return None
