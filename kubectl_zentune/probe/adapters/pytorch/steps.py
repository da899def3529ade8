"""Backward passes, optimizer steps, and steps that a gradient scaler skips."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.device import device
from kubectl_zentune.probe.adapters.pytorch.phases import passes
from kubectl_zentune.probe.adapters.pytorch.stream import stream
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters.sampler import sampler

_NO_PASS = -1  # autograd's id for the backward pass that this thread works on, if there is none


def watch_backward(module: Any) -> None:
    native = getattr(sys.modules["torch"], "_C", None)
    current_pass = getattr(native, "_current_graph_task_id", lambda: _NO_PASS)  # from PyTorch 1.13
    loop.is_in_backward = lambda: current_pass() != _NO_PASS

    def began(tensors: Any = None, *_args: Any, **_kwargs: Any) -> None:
        if current_pass() != _NO_PASS:
            return  # a reentrant checkpoint's, which on a device runs in autograd's own thread
        loss = tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors
        passes.began(loss)
        loop.backward(loss)
        if device.wants_loss:
            device.see_loss(loss)

    def ended(*_args: Any, **_kwargs: Any) -> None:
        if current_pass() == _NO_PASS:
            passes.ended()

    observe(module, "backward", before=began, after=ended)


@guarded
def _stepped(optimizer: Any, *_args: Any) -> None:
    steps, flag = loop.steps, optimizer.__dict__.get("found_inf")
    sampler.counts["optimizer_steps"] += 1
    if not loop.steps:  # its backward pass may have been out of sight
        stream.follow(next((each for group in optimizer.param_groups for each in group["params"]), None))
    loop.stepped(optimizer)
    if flag is not None and loop.steps > steps:
        device.see_overflow_flag(flag)


def watch_optimizers(module: Any) -> None:
    patched: set[type] = set()

    def made(_began: float, _result: Any, optimizer: Any, *_args: Any, **_kwargs: Any) -> None:
        loop.made_optimizer()
        if not hasattr(module, "register_optimizer_step_post_hook"):  # before PyTorch 2.0
            if type(optimizer) not in patched:
                observe(type(optimizer), "step", after=lambda _, __, own, *a, **k: _stepped(own))
        elif not patched:
            # torch.compile must not trace the hook into a graph, where it would run only once.
            dynamo = sys.modules.get("torch._dynamo")
            module.register_optimizer_step_post_hook(dynamo.disable(_stepped) if dynamo else _stepped)
        patched.add(type(optimizer))

    observe(module.Optimizer, "__init__", after=made)


def watch_scaler(module: Any) -> None:
    steps_before = 0

    def ended_step(*_args: Any, **_kwargs: Any) -> None:
        nonlocal steps_before
        if loop.steps == steps_before:
            loop.skipped_step()
        steps_before = loop.steps

    if "update" in vars(module.GradScaler):  # or else it inherits one that is watched
        observe(module.GradScaler, "update", after=ended_step)


def hide_from_compiler(module: Any) -> None:
    """So that torch.compile spends no time on the probe's frames."""
    importer: Any = __spec__.loader
    for file in importer.files:
        for code in _nested(importer.code_of(file)):
            module.skip_code(code)


def _nested(code: Any) -> Iterator[Any]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            yield from _nested(constant)
