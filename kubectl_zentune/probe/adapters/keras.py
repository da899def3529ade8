"""Keras 3. Its backend's adapter counts the steps; `fit` knows how many there are, and when it evaluates."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import settings, stacks

_LABELS = {
    "evaluation": r"/keras/.*:evaluate$",
    "checkpoint": r"/keras/.*:(_save_model|save_model|save_weights)$",
    "input": r"/keras/.*(/data_adapters/|/epoch_iterator|:_prefetch)",
    "optimizer": r"/keras/src/.*optimizers/",
}


def watch_callbacks(module: Any) -> None:
    def began_epoch(callbacks: Any, epoch: int, *_args: Any, **_kwargs: Any) -> None:
        epochs, steps = (getattr(callbacks, "params", {}).get(name) for name in ("epochs", "steps"))
        loop.steps_left = lambda: epochs and steps and (epochs - epoch) * steps
        settings.adapters.add("keras")
        loop.milestone("epoch", 0.0)

    stacks.add_labels(_LABELS)
    observe(module.CallbackList, "on_epoch_begin", before=began_epoch)
