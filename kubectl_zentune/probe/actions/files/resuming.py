"""Sees a program take its optimizer's state from a volume, which no fresh run does, and hides such files."""

from __future__ import annotations

import os
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.actions.files import overlay
from kubectl_zentune.probe.orders import order

_loaded: list[str] = []


def hide_checkpoints() -> None:
    for pattern in order("hidden") or ():
        import glob

        for path in [below for found in glob.glob(pattern) for below in overlay.tree(found)]:
            overlay.mark(path)


def watch_loading(module: Any) -> None:
    from kubectl_zentune.probe.hooks import observe

    def loaded(_began: float, _result: Any, f: Any, *_args: Any, **_kwargs: Any) -> None:
        name = f if isinstance(f, (str, os.PathLike)) else getattr(f, "name", None) or getattr(f, "path", "")
        path = overlay.resolve(name)
        if path and overlay.is_overlaid(path):
            _loaded[:] = [path] if overlay.located(path) == path else []

    observe(module, "load", after=loaded)


def watch_optimizers(module: Any) -> None:
    from kubectl_zentune.probe.hooks import observe

    def restored(_optimizer: Any, state_dict: Any) -> None:
        if _loaded and state_dict["state"]:  # Accelerate hands a new optimizer its own empty state
            channel.send_once("restored", path=_loaded.pop())

    observe(module.Optimizer, "load_state_dict", before=restored)
