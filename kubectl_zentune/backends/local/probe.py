"""Gives the probe to a local process, as `pods.probe` does to a pod."""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from kubectl_zentune.model.process.environment import is_bundle
from kubectl_zentune.probe.bundle import FILE, USER_FILES, bundle
from kubectl_zentune.probe.protocol import SETTINGS_VARIABLE, USER_BASE_VARIABLE
from kubectl_zentune.probe.stand_ins import stand_in


def with_probe(env: Mapping[str, str], folder: Path, settings: Mapping[str, object]) -> dict[str, str]:
    """Writes the probe into `folder`, and returns the environment in which Python loads it."""
    for name in (FILE, *USER_FILES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(bundle(settings), encoding="utf-8")
    probed = {
        **env,
        SETTINGS_VARIABLE: json.dumps(dict(settings)),
        USER_BASE_VARIABLE: env.get("PYTHONUSERBASE", ""),
        "PYTHONUSERBASE": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), env.get("PYTHONPATH")))),
    }
    python = shutil.which("python3", path=env.get("PATH")) if is_bundle() else sys.executable
    return probed | (stand_in(probed, python, [str(folder)]) if python and settings.get("fence") else {})
