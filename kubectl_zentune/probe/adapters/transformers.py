"""The Hugging Face Trainer."""

from __future__ import annotations

from typing import Any

from kubectl_zentune.probe.adapters.trainers import follow
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.redaction import flattened


def watch_trainer(module: Any) -> None:
    def began(trainer: Any, *_args: Any, **_kwargs: Any) -> None:
        follow(trainer, "transformers", lambda each: flattened(vars(each.args)), _steps_left)
        loop.draws_a_batch = getattr(trainer.args, "steps_per_generation", None) or 1  # as in TRL's GRPO

    observe(module.Trainer, "train", before=began)


def _steps_left(trainer: Any) -> Any:
    """By its own count, which may have started from a checkpoint."""
    return trainer.state.max_steps - trainer.state.global_step
