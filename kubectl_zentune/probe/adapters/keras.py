"""Keras 3. Its backend's adapter counts the steps; `fit` knows how many there are, and their size."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import calls, settings, stacks

_POSITIONAL = ("x", "y", "batch_size")  # the first arguments of `fit`
_LABELS = {
    "evaluation": r"/keras/src/.*:evaluate$",
    "checkpoint": r"/keras/src/.*:(_save_model|save_model|save_weights)$",
    "input": r"/keras/src/.*(/data_adapters/|/epoch_iterator|:_prefetch)",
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


def watch_fit(module: Any) -> None:
    def began(_model: Any, *args: Any, **kwargs: Any) -> None:
        """A data set or a generator makes its own batches, and then `fit` takes no size."""
        given = {**dict(zip(_POSITIONAL, args)), **kwargs}
        if type(given.get("batch_size")) is int:
            calls.note("fit", {"batch_size": given["batch_size"]}, positional=_POSITIONAL[: len(args)])

    observe(getattr(module, "JAXTrainer", None) or module.TorchTrainer, "fit", before=began)
