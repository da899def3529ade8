"""Scripts that come first in PATH in place of the tools that can upload, and ask the fence before each run.

So a tool is seen with its real arguments, whatever script, trap or program starts it. Only installed tools
get one, since scripts look whether a tool is there. The host makes them too, for a local trial's shell.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from kubectl_zentune.probe.protocol import CODE_NAME, STAND_INS_VARIABLE

TOOLS = (
    "aws", "az", "azcopy", "curl", "docker", "gcloud", "gh", "git", "git-lfs", "gsutil", "hf",
    "huggingface-cli", "kubectl", "mc", "oras", "ossutil", "podman", "rclone", "rsync", "s3cmd", "s5cmd",
    "scp", "wandb", "wget",
)  # fmt: skip
HELD = 3  # the exit status by which the fence says so; Python itself uses the lower ones

_FOLDER = f"{CODE_NAME}-tools-"
_SCRIPT = """#!/bin/sh
PYTHONHOME= PYTHONPATH={} {} -c 'from {}.fence.programs import ask; ask()' {} "$@" >/dev/null
case $? in 0) exec {} "$@";; {}) exit 0;; *) exit 1;; esac
"""


def stand_in(env: Mapping[str, str], python: str, places: Iterable[str]) -> dict[str, str]:
    """Makes those that PATH lacks, in the first place that can run them. Returns the variables to change."""
    path, found = env.get("PATH", os.defpath), {}
    for folder in filter(os.path.isdir, reversed(path.split(os.pathsep))):
        found.update({tool: f"{folder}/{tool}" for tool in TOOLS if os.access(f"{folder}/{tool}", os.X_OK)})
    bare = {tool: file for tool, file in found.items() if _FOLDER not in file and os.path.isfile(file)}
    package = CODE_NAME.replace("-", "_")
    for place in places if bare else ():
        folder = f"{place}/{_FOLDER}{os.urandom(4).hex()}"
        try:
            os.mkdir(folder)
            for tool, file in bare.items():
                words = map(_quoted, (env.get("PYTHONPATH", ""), python))
                with open(f"{folder}/{tool}", "w") as script:
                    script.write(_SCRIPT.format(*words, package, tool, _quoted(os.path.abspath(file)), HELD))
                os.chmod(script.name, 0o755)
        except OSError:
            continue
        if os.access(script.name, os.X_OK):  # not so on a `noexec` mount
            return {"PATH": folder + os.pathsep + path, STAND_INS_VARIABLE: folder + os.pathsep}
    return {}


def _quoted(word: str) -> str:
    """`shlex` would import `re` into every Python of the trial."""
    return "'" + word.replace("'", "'\\''") + "'"
