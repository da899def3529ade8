"""Tells the sampler what PyTorch's functions are for, and what no stack shows."""

from __future__ import annotations

import os
import sys
import weakref
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.stream import stream
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import caller, observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import stacks
from kubectl_zentune.probe.meters.sampler import sampler

_LABELS = {
    "garbage-collection": r"/torch/.*:empty_cache$",
    "debugging": r"/torch/(fx/traceback.py:format_stack|profiler/|autograd/profiler.py:_[a-z])",
    "recompiling": r"/torch/(_dynamo/convert_frame.py:_compile$|_inductor/compile_fx)",
    "communication": r"/torch/distributed/(distributed_c10d|c10d_logger)",
    "checkpoint": r"/torch/(serialization.py:save|distributed/checkpoint/)|/safetensors/.*:save"
    r"|:_?save_(checkpoint|pretrained|state)$",
    "evaluation": r"/diffusers/pipelines/.*:__call__$",  # it draws samples, and leaves the model training
    "input": r"/torch/utils/data/|/torchdata/|/accelerate/data_loader",
    "backward": r"/torch/autograd/__init__.py:(backward|grad)$|/megatron/.*:custom_backward",
    "optimizer": r"/torch/(optim/|nn/utils/clip_grad|.*grad_scaler)|/torch/.*:zero_grad$",
    "forward": r"/torch/nn/modules/module.py:_call_impl$",
    # These three say more of a start-up than the name of the outermost call does.
    "datasets.map": r"/datasets/arrow_dataset.py:(map|filter)$",
    "loading": r":from_pretrained$|/torch/serialization.py:load$",
    "other": r"/contextlib.py:__exit__",  # its generator feeds no loop
}
_LEARN_EVERY = 101  # backward passes; a prime, so that each kind of pass in a step gets its turn
_EARLY = 8  # passes, each of which is learned from
_LOOK_EVERY = 0.5  # seconds between the batches that are looked at


class Passes:
    def __init__(self) -> None:
        self.replicas: Any = weakref.WeakSet()  # the modules that DDP wraps

    @guarded
    def began(self, loss: Any) -> None:
        if loop.backwards <= _EARLY or loop.backwards % _LEARN_EVERY == 0:
            stacks.learn_loop(caller())
            stream.follow(loss)
            self._check_switches(sys.modules["torch"])
        modes.resume()
        stream.mark("forward")
        if loop.processes > 1 and getattr(loss, "grad_fn", None):
            sampler.counts["exchanges"] += any(each.require_forward_param_sync for each in self.replicas)
            loss.register_hook(_await_gradients)

    def ended(self) -> None:
        stream.mark("communication" if sampler.is_exchanging else "backward")
        sampler.is_exchanging = False

    def _check_switches(self, torch: Any) -> None:
        sampler.facts.update(
            device=stream.is_followed,
            anomaly=torch.is_anomaly_enabled(),
            profiler=getattr(torch.autograd, "_profiler_enabled", bool)(),
            blocking=stream.is_followed and os.environ.get("CUDA_LAUNCH_BLOCKING") == "1",
        )


@guarded
def _await_gradients(_gradient: Any) -> None:
    """Autograd's last callbacks run in order, so this one comes before DDP's and FSDP's wait."""
    sys.modules["torch"].autograd.Variable._execution_engine.queue_callback(_has_gradients)


@guarded
def _has_gradients() -> None:
    stream.mark("backward")
    sampler.is_exchanging = True


class Modes:
    """With no loader to show it, an evaluation is the time from `eval()` until the model trains again."""

    def __init__(self) -> None:
        self._module: Any = None
        self._began = self._until = 0.0

    def switched(self, module: Any) -> None:
        if self._module is None and module.training:
            self._module, self._began = weakref.ref(module), clock()

    def is_evaluating(self) -> bool:
        reference = self._module
        return bool(reference) and not getattr(reference(), "training", True)

    def look(self) -> None:
        if self.is_evaluating():
            self._until = clock()

    def forget(self, *_args: Any) -> None:
        self._module = None

    def resume(self) -> None:
        """A module that is still not training at a backward pass is a frozen one."""
        if self._module and self._until > self._began and not self.is_evaluating():
            sampler.evaluated(self._began, self._until)
        self._module = None


passes, modes = Passes(), Modes()
_next_look = 0.0
stacks.add_labels(_LABELS)
sampler.on_look = modes.look
loop.on_evaluation.add(modes.forget)


def _count_filling(batch: Any) -> None:
    """How many real tokens a sample has, which packing changes. A batch with no padding may have no mask."""
    ids: Any = batch.get("input_ids") if hasattr(batch, "get") else None
    if getattr(ids, "is_cpu", False):
        mask = batch.get("attention_mask")
        real = int(mask.ne(0).sum()) if getattr(mask, "shape", None) == ids.shape else ids.numel()
        sampler.counts.update(filling=real, filled=getattr(loop.source, "batch_size", None) or len(ids))


def see_batch(batch: Any, first_tensor: Any) -> None:
    """Its size, and how much of it is padding."""
    global _next_look
    if clock() < _next_look:
        return
    _next_look = clock() + _LOOK_EVERY
    _count_filling(batch)
    tensor = first_tensor(batch)
    if hasattr(tensor, "numel"):
        sampler.counts.update(batches=1, elements=tensor.numel())
    sampler.counts.update(count_tokens(batch))


def count_tokens(batch: Any) -> dict[str, int]:
    mask: Any = batch.get("attention_mask") if hasattr(batch, "get") else None
    if not (getattr(mask, "is_cpu", False) and mask.ndim == 2):
        return {}
    real = mask.ne(0)
    needed = len(real) * int(real.any(0).sum())  # if it were only as wide as its longest row
    return {"tokens": real.numel(), "real_tokens": int(real.sum()), "needed_tokens": needed}


def watch_modules(module: Any) -> None:
    observe(module.Module, "eval", before=modes.switched)


def watch_replicas(module: Any) -> None:
    def made(_began: float, _result: Any, replica: Any, *_args: Any, **_kwargs: Any) -> None:
        passes.replicas.add(replica)

    def hooked(_replica: Any, state: Any = None, hook: Any = None) -> None:
        if hasattr(hook, "__code__"):
            stacks.label_function(hook.__code__, "communication")

    observe(module.DistributedDataParallel, "__init__", after=made)
    if hasattr(module.DistributedDataParallel, "register_comm_hook"):
        observe(module.DistributedDataParallel, "register_comm_hook", before=hooked)


def watch_tracebacks(module: Any) -> None:
    """Anomaly detection keeps one for each operation. Each is too short for the sampler to see all of it."""
    observe(module, "format_stack", after=lambda began, *_: sampler.counts.update(tracebacks=clock() - began))


def watch_recomputing(module: Any) -> None:
    """Both kinds of activation checkpoint call this. The compiler knows `checkpoint` itself by identity."""
    if hasattr(module, "_get_autocast_kwargs"):
        observe(module, "_get_autocast_kwargs", before=lambda *_, **__: sampler.facts.update(recomputes=1))


def watch_compiler(module: Any) -> None:
    observe(module, "_compile", after=lambda began, *_args, **_kwargs: loop.compiled(began))
