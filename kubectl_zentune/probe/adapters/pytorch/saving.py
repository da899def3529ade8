"""Checkpoints, by the calls that write them."""

from __future__ import annotations

from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe.hooks import caller, observe
from kubectl_zentune.probe.loop import loop


def _saved(began: float, *_args: Any, **_kwargs: Any) -> None:
    if not caller().f_code.co_filename.endswith("torch/storage.py"):  # which only pickles a tensor
        loop.milestone("checkpoint", clock() - began)


def watch_torch(module: Any) -> None:
    if hasattr(module, "save"):  # distributed checkpointing has it from PyTorch 2.2
        observe(module, "save", after=_saved)


def watch_safetensors(module: Any) -> None:
    observe(module, "save_file", after=_saved)
