"""Gives the probe to a local process, as `pods.probe` does to a pod."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from kubectl_zentune.probe.bundle import FILE, USER_FILES, bundle
from kubectl_zentune.probe.protocol import SETTINGS_VARIABLE, USER_BASE_VARIABLE


def with_probe(env: Mapping[str, str], folder: Path, settings: Mapping[str, object]) -> dict[str, str]:
    """Writes the probe into `folder`, and returns the environment in which Python loads it."""
    for name in (FILE, *USER_FILES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(bundle(settings), encoding="utf-8")
    return {
        **env,
        SETTINGS_VARIABLE: json.dumps(dict(settings)),
        USER_BASE_VARIABLE: env.get("PYTHONUSERBASE", ""),
        "PYTHONUSERBASE": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), env.get("PYTHONPATH")))),
    }
