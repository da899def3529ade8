"""Lightning's Trainer."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.adapters.pytorch.device import Tensors
from kubectl_zentune.probe.adapters.trainers import follow, while_alive
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import gauges
from kubectl_zentune.probe.redaction import attributes, plain

_ARGUMENTS = ("accumulate_grad_batches", "precision", "max_epochs", "max_steps", "num_devices")
# So that all fit into one record.
_MOST_METRICS = 20
_LONGEST_NAME = 80

_logged = Tensors()


def watch_trainer(module: Any) -> None:
    def began(trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        follow(trainer, "lightning", _arguments, _steps_left)
        gauges.readers["lightning"] = while_alive(trainer, _metrics)

    observe(module.Trainer, "fit", before=began)


def _arguments(trainer: Any) -> dict[str, Any]:
    return {**attributes(trainer, _ARGUMENTS), "strategy": type(trainer.strategy).__name__}


def _steps_left(trainer: Any) -> Any:
    total = trainer.estimated_stepping_batches  # negative or infinite for a run with no end
    return plain("steps", total - trainer.global_step) if total > 0 else None


def _metrics(trainer: Any) -> dict[str, float]:
    """Lightning prints none of them without a terminal."""
    if loop.rank == 0:
        for name, value in list(trainer._logger_connector._callback_metrics.items())[:_MOST_METRICS]:
            _logged.ask("logged:" + name[:_LONGEST_NAME], value)
    return _logged.ready()
