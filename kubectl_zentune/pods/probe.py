"""Carries the probe into a training pod: an annotation, mounted where Python looks at start-up."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from kubectl_zentune import probe
from kubectl_zentune.model.jobs.manifests import overwrite
from kubectl_zentune.pods.edits import TrainingPod

ANNOTATION = "zentune/probe"
VOLUME = "zentune-probe"
FOLDER = "/zentune-probe"

# Only a shell in the container can add to the image's own PYTHONPATH. It also keeps the log's two pipes open,
# so that the probe's lines go past the program's redirections.
_PATHS = (
    f'ZENTUNE_USERBASE="$PYTHONUSERBASE" PYTHONUSERBASE={FOLDER} '
    f'PYTHONPATH="{FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}"'
)
_WRAPPER = f'exec 6>&1 7>&2; export {probe.PIPES_VARIABLE}="/proc/$$/fd/7 /proc/$$/fd/6" {_PATHS}; exec "$@"'
# A remote process prints to its launcher's log. The probe reports to that of the pod which it measures.
_REMOTE_WRAPPER = f'export {_PATHS}; exec "$@"'


def add_probe(pod: TrainingPod, settings: Mapping[str, object]) -> None:
    pod.annotate(ANNOTATION, probe.source())
    pod.mount_annotations(VOLUME, FOLDER, dict.fromkeys((probe.FILE, *probe.USER_FILES), ANNOTATION))
    pod.set_variable(probe.SETTINGS_VARIABLE, json.dumps({"heartbeat": True, **settings}))
    entries = pod.container["env"]
    # A shell may drop a variable whose name it could not have set.
    may_wrap = pod.may_wrap_command and all(entry["name"].isidentifier() for entry in entries)
    if may_wrap and not pod.is_remote:
        pod.wrap_command(["sh", "-c", _WRAPPER, "sh"])
        return
    spec = pod.template["spec"]
    if not (spec.get("shareProcessNamespace") or spec.get("hostPID")):
        pod.set_variable(probe.PIPES_VARIABLE, "/proc/1/fd/2 /proc/1/fd/1")
    if may_wrap:
        pod.wrap_command(["sh", "-c", _REMOTE_WRAPPER, "sh"])
        return
    # A PYTHONPATH here would hide the image's, so it is only added to where the manifest hides that already.
    for entry in pod.container["env"]:
        if entry["name"] == "PYTHONPATH" and entry.get("value"):
            overwrite(entry, entry | {"value": f"{FOLDER}:{entry['value']}"})
    if not any(entry["name"] == "PYTHONUSERBASE" for entry in entries):
        pod.set_variable("PYTHONUSERBASE", FOLDER)


def abridged(value: Any) -> Any:
    """A manifest for people to read, with one line in place of the probe's source."""
    if isinstance(value, dict):
        return {key: abridged(item) for key, item in value.items()}
    if isinstance(value, list):
        return [abridged(item) for item in value]
    return "(the probe's source; redirect the output to get it)" if value == probe.source() else value
