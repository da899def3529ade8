"""Carries the probe into a training pod: an annotation, mounted where Python looks at start-up."""

import json
from collections.abc import Mapping
from typing import Any

from kubectl_zentune.model.jobs.manifests import overwrite
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.probe.bundle import FILE, USER_FILES, bundle
from kubectl_zentune.probe.protocol import (
    CODE_NAME,
    PIPES_VARIABLE,
    SETTINGS_VARIABLE,
    STAND_INS_VARIABLE,
    USER_BASE_VARIABLE,
)

ANNOTATION = "zentune/probe"
VOLUME = CODE_NAME
FOLDER = f"/{CODE_NAME}"
_IN_ITS_PLACE = "(the probe's source; redirect the output to get it)"

# Any Python makes the fence's stand-ins as it starts. A script needs them in its own PATH.
_TELL = f'import os; os.write(3, os.getenvb(b"{STAND_INS_VARIABLE}", b""))'
_STAND_INS = f"""PATH="$(python3 -c '{_TELL}' 3>&1 >/dev/null 2>&1)$PATH\""""
# With no meters it is small enough for a variable, which no job kind or policy refuses.
_VARIABLE = "ZENTUNE_FENCE"
_UNPACK = (
    f'probe_=$(mktemp -d 2>/dev/null || mktemp -dp /dev/shm) && printf %s "${_VARIABLE}" >"$probe_/{FILE}" '
    f"|| exit; unset {_VARIABLE}; for file_ in {' '.join(USER_FILES)}; "
    f'do mkdir -p "$probe_/${{file_%/*}}"; ln -s "$probe_/{FILE}" "$probe_/$file_"; done'
)
# The shell keeps the log's two pipes open, so that the probe's lines go past the program's redirections. A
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


def _paths(folder: str) -> str:
    """Only a shell in the container can add to the image's own PYTHONPATH."""
    return (
        f'export {USER_BASE_VARIABLE}="$PYTHONUSERBASE" PYTHONUSERBASE={folder} '
        f'PYTHONPATH={folder}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    )


def add_probe(pod: TrainingPod, settings: Mapping[str, object]) -> None:
    has_meters, has_shell = settings.get("meters", True), pod.may_wrap_command and not pod.is_remote
    settings = {"heartbeat": has_meters, **settings}
    if has_shell and not has_meters:
        pod.set_variable(_VARIABLE, bundle(settings))
        start = [_UNPACK, _paths('"$probe_"')]
    else:
        pod.annotate(ANNOTATION, bundle(settings))
        pod.mount_annotations(VOLUME, FOLDER, dict.fromkeys((FILE, *USER_FILES), ANNOTATION))
        start = [_paths(FOLDER)]
    script = "; ".join([*start, *[_STAND_INS] * ("fence" in settings), _START])
    pod.set_variable(SETTINGS_VARIABLE, json.dumps(settings))
    if has_shell:
        pod.wrap_command(["sh", "-c", f"{_PIPES}; {script}", "sh"])
        return
    # A remote process prints to its launcher's log. The probe reports to that of the pod which it measures.
    spec = pod.template["spec"]
    if not (spec.get("shareProcessNamespace") or spec.get("hostPID")):
        pod.set_variable(PIPES_VARIABLE, "/proc/1/fd/2 /proc/1/fd/1")
    if pod.may_wrap_command:
        pod.wrap_command(["sh", "-c", script, "sh"])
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
    if isinstance(value, dict) and value.get("name") == _VARIABLE:
        return value | {"value": _IN_ITS_PLACE}
    if isinstance(value, dict):
        return {key: _IN_ITS_PLACE if key == ANNOTATION else abridged(item) for key, item in value.items()}
    return [abridged(item) for item in value] if isinstance(value, list) else value
