"""What all Trainers tell: their arguments, their model's shape, and the run's length."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.redaction import attributes

_MODEL_SETTINGS = (
    "num_attention_heads",
    "num_key_value_heads",
    "num_hidden_layers",
    "_attn_implementation",
)


def while_alive(trainer: Any, read: Callable[[Any], Any]) -> Callable[..., Any]:
    """A reader that does not keep the Trainer, and so its model's memory, once the program has let it go."""
    reference = weakref.ref(trainer)

    def reader(*_args: Any) -> Any:
        held = reference()
        return None if held is None else read(held)

    return reader


def follow(
    trainer: Any, framework: str, arguments: Callable[[Any], Any], steps_left: Callable[[Any], Any]
) -> None:
    settings.describe("general", "trainer", lambda: {"framework": framework})
    settings.describe("trainer", "trainer", while_alive(trainer, arguments))
    settings.describe("model", "trainer", while_alive(trainer, _model))
    loop.steps_left = while_alive(trainer, steps_left)


def _model(trainer: Any) -> dict[str, Any]:
    return attributes(getattr(trainer.model, "config", None), _MODEL_SETTINGS)
