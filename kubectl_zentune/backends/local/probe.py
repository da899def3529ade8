"""Gives the probe to a local process, as `pods.probe` does to a pod."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path

from kubectl_zentune import probe


def with_probe(env: Mapping[str, str], folder: Path, settings: Mapping[str, object]) -> dict[str, str]:
    """Writes the probe into `folder`, and returns the environment in which Python loads it."""
    for name in (probe.FILE, *probe.USER_FILES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(probe.source(), encoding="utf-8")
    return {
        **env,
        probe.SETTINGS_VARIABLE: json.dumps(dict(settings)),
        "ZENTUNE_USERBASE": env.get("PYTHONUSERBASE", ""),
        "PYTHONUSERBASE": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, (str(folder), env.get("PYTHONPATH")))),
    }
