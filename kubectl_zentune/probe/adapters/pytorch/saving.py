"""Checkpoints, by the calls that write them. A file of losses or of a generator's state is none."""

from __future__ import annotations

import math
import sys
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.data import arrays_in
from kubectl_zentune.probe.hooks import caller, observe
from kubectl_zentune.probe.loop import loop

_DEEPEST = 5  # levels of a checkpoint
_LEAST_SHARE = 0.5  # of the trained elements; tied weights are saved once
_LARGE = 1 << 20  # elements; so many are a model's in any shape

_trained: list[Any] = []  # the parameters' shapes


def _note_model(optimizer: Any) -> None:
    if not loop.steps:
        _trained[:] = [each.shape for group in optimizer.param_groups for each in group["params"]]


def _holds_model(saved: Any) -> bool:
    parts = saved.values() if isinstance(saved, dict) else [saved]
    parts = [
        each.state_dict() if isinstance(each, sys.modules["torch"].nn.Module) else each for each in parts
    ]
    shapes = [each.shape for each in arrays_in(parts, _DEEPEST, None)]
    size = sum(map(math.prod, shapes))
    is_model = size > _LARGE or bool(set(shapes) & set(_trained or shapes))
    return is_model and size >= _LEAST_SHARE * sum(map(math.prod, _trained))


def _saved(began: float, _result: Any, *args: Any, **kwargs: Any) -> None:
    is_pickling = caller().f_code.co_filename.endswith("torch/storage.py")  # only a tensor
    if not is_pickling and _holds_model(args[0] if args else kwargs.get("obj", kwargs.get("tensors"))):
        loop.milestone("checkpoint", clock() - began)


def watch_torch(module: Any) -> None:
    loop.on_optimizer.add(_note_model)
    observe(module, "save", after=_saved)


def watch_sharded(module: Any) -> None:
    if hasattr(module, "save"):  # from PyTorch 2.2
        observe(module, "save", after=lambda began, *_, **__: loop.milestone("checkpoint", clock() - began))


def watch_safetensors(module: Any) -> None:
    observe(module, "save_file", after=_saved)
