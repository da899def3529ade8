"""Carries the probe into a training pod: an annotation, mounted where Python looks at start-up."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from kubectl_zentune.model.jobs.manifests import overwrite
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.probe.bundle import FILE, USER_FILES, bundle
from kubectl_zentune.probe.protocol import CODE_NAME, PIPES_VARIABLE, SETTINGS_VARIABLE, USER_BASE_VARIABLE

ANNOTATION = "zentune/probe"
VOLUME = CODE_NAME
FOLDER = f"/{CODE_NAME}"
_IN_ITS_PLACE = "(the probe's source; redirect the output to get it)"

# Only a shell in the container can add to the image's own PYTHONPATH.
_PATHS = (
    f'export {USER_BASE_VARIABLE}="$PYTHONUSERBASE" PYTHONUSERBASE={FOLDER} '
    f'PYTHONPATH="{FOLDER}${{PYTHONPATH:+:$PYTHONPATH}}"'
)
# It also keeps the log's two pipes open, so that the probe's lines go past the program's redirections. A
# script may take these descriptors for itself, so the probe is told what they lead to now.
_LINKS = " ".join(f"/proc/$$/fd/{number}=$(readlink /proc/$$/fd/{number} 2>/dev/null)" for number in (7, 6))
_PIPES = f'exec 6>&1 7>&2; export {PIPES_VARIABLE}="{_LINKS}"'
# dash drops a variable whose name it could not have set, such as `model.size`, but the kernel still has it.
# `sed` quotes each of those for `env`. BusyBox's has no -z, and its shell drops none.
_QUOTE_DROPPED = r"/^[A-Za-z_][A-Za-z0-9_]*=/d; s/'/'\\\\''/g; s/^/'/; s/\$/' /p"
_START = (
    f'dropped_=$({{ sed -zn "{_QUOTE_DROPPED}" /proc/$$/environ | tr -d "\\0"; }} 2>/dev/null); '
    r'eval "set -- ${dropped_:+env -- $dropped_} \"\$@\""; exec "$@"'
)


def add_probe(pod: TrainingPod, settings: Mapping[str, object]) -> None:
    settings = {"heartbeat": True, **settings}
    pod.annotate(ANNOTATION, bundle(settings))
    pod.mount_annotations(VOLUME, FOLDER, dict.fromkeys((FILE, *USER_FILES), ANNOTATION))
    pod.set_variable(SETTINGS_VARIABLE, json.dumps(settings))
    if pod.may_wrap_command and not pod.is_remote:
        pod.wrap_command(["sh", "-c", f"{_PIPES}; {_PATHS}; {_START}", "sh"])
        return
    # A remote process prints to its launcher's log. The probe reports to that of the pod which it measures.
    spec = pod.template["spec"]
    if not (spec.get("shareProcessNamespace") or spec.get("hostPID")):
        pod.set_variable(PIPES_VARIABLE, "/proc/1/fd/2 /proc/1/fd/1")
    if pod.may_wrap_command:
        pod.wrap_command(["sh", "-c", f"{_PATHS}; {_START}", "sh"])
        return
    # A PYTHONPATH here would hide the image's, so it is only added to where the manifest hides that already.
    entries = pod.container["env"]
    for entry in entries:
        if entry["name"] == "PYTHONPATH" and entry.get("value"):
            overwrite(entry, entry | {"value": f"{FOLDER}:{entry['value']}"})
    if not any(entry["name"] == "PYTHONUSERBASE" for entry in entries):
        pod.set_variable("PYTHONUSERBASE", FOLDER)


def abridged(value: Any) -> Any:
    """A manifest for people to read, with one line in place of the probe's source."""
    if isinstance(value, dict):
        return {key: _IN_ITS_PLACE if key == ANNOTATION else abridged(item) for key, item in value.items()}
    return [abridged(item) for item in value] if isinstance(value, list) else value
