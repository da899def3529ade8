"""Makes a folder of a read-only volume writable for any program, by mounting a copy of it in its place.

That costs a start and a pass over the folder, so it is only for places where a write could not be caught.
"""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Collection

from kubectl_zentune.commands.source_text import quote
from kubectl_zentune.isolation.volumes import Mounts, mount_empty_folder
from kubectl_zentune.model.jobs.manifests import (
    all_containers,
    copied,
    folders_holding,
    is_within,
    normal_path,
)
from kubectl_zentune.pods.edits import TrainingPod

COPIER = "zentune-copy"
SOURCE = "/zentune-source"  # the volume stays mounted below this, read-only

_WHOLE_KIB = 256 * 1024  # of a larger folder only the subfolders are copied, and each file is a link
_SCRIPT = f"""\
folder=$1; shift; set -- "$(du -sk "{SOURCE}$folder/." | cut -f1)" "$@"
if [ "$1" -le {_WHOLE_KIB} ]; then cp -RPp "{SOURCE}$folder/." "$folder"
else cp -Rs "{SOURCE}$folder/." "$folder"; shift
for file; do [ -f "$file" ] && rm "$file" && cp -p "{SOURCE}$file" "$file"; done; fi
chmod -R u+w "$folder" 2>/dev/null; true"""


def copy_folders(pod: TrainingPod, written: Collection[str], *, may_add_containers: bool) -> None:
    """Changes `pod`, so that each of these paths can be written."""
    spec, folders = pod.template["spec"], {posixpath.dirname(path) for path in written}
    outermost = [folder for folder in sorted(folders) if folders.isdisjoint(folders_holding(folder)[1:])]
    for index, folder in enumerate(outermost if may_add_containers or pod.may_wrap_command else ()):
        name, added = f"{COPIER}-{index}", []
        for container in all_containers(spec):
            mounts = Mounts.of(spec, container)
            if mounts.is_read_only(folder):
                by_path = {normal_path(each.get("mountPath")): each for each in container["volumeMounts"]}
                holding = str(mounts.holding(folder))
                source = by_path[holding] | {"mountPath": SOURCE + holding}
                container["volumeMounts"] += [] if SOURCE + holding in by_path else [source]
                mount_empty_folder(spec, container, folder, name)
                added = [source, container["volumeMounts"][-1]]
        words = ["sh", "-c", _SCRIPT, "sh", folder, *(path for path in written if is_within(path, folder))]
        if added and may_add_containers:
            kept = ("image", "imagePullPolicy", "securityContext", "env", "resources")
            copier = {key: pod.container[key] for key in kept if key in pod.container}
            copier |= {"name": name, "command": [quote(word, "kubernetes") for word in words]}
            first = copied(copier | {"volumeMounts": added})
            spec["initContainers"] = [first, *(spec.get("initContainers") or [])]
        elif added:
            pod.wrap_command(["sh", "-c", f'{shlex.join(words)}; exec "$@"', "sh"])
