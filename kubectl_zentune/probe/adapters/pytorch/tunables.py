"""What `--code` can change in a PyTorch program: its optimizer, DDP, a Trainer, and the switches.

Only a study's first baseline looks for these.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from kubectl_zentune.probe.hooks import observe, place_of
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import calls, settings
from kubectl_zentune.probe.redaction import attributes

_UNSHARED = 3  # references to a function's copy of its variables: its frame's, ours, and the counting call's


def watch_torch(torch: Any) -> None:
    def switches() -> dict[str, Any]:
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        cudnn, compiles = torch.backends.cudnn, bool(counters.get("frames"))
        return {"compile": compiles, "cudnn_benchmark": cudnn.benchmark, "deterministic": cudnn.deterministic}

    def anomaly(is_on: Any = False, *_args: Any, **_kwargs: Any) -> None:
        if is_on:
            calls.note("detect_anomaly", {})

    settings.describe("switches", "torch", switches)
    # Apart, since it raises in a program that has used PyTorch's newer way to say so.
    settings.describe("switches", "tf32", lambda: _tf32(torch))
    observe(torch, "set_anomaly_enabled", before=anomaly)
    _watch_repeats(gc, "collect", "gc_collect")
    _watch_repeats(torch.cuda, "empty_cache", "empty_cache")


def _tf32(torch: Any) -> dict[str, Any]:
    try:
        return {"tf32": torch.backends.cuda.matmul.allow_tf32}
    except RuntimeError:
        return {}


def _watch_repeats(module: Any, function: str, name: str) -> None:
    """A line counts once training has come by it twice, which is after the settings were first told."""
    counts: dict[tuple[str, int], int] = {}

    def called(*_args: Any, **_kwargs: Any) -> None:
        place = place_of(calls.own_frame())
        counts[place] = counts.get(place, 0) + bool(loop.steps)
        if counts[place] == 2 and loop.rank == 0:
            calls.note(name, {})
            settings.send()

    observe(module, function, before=called)


def model_of(optimizer: Any) -> tuple[str | None, Any]:
    """The largest module with its weights among the variables of the user's line, and that one's name."""
    frame, weight = calls.own_frame(), optimizer.param_groups[0]["params"][0]
    variables, module_class = frame.f_locals, sys.modules["torch"].nn.Module
    models = [each for each in list(variables.items()) if issubclass(type(each[1]), module_class)]
    if type(variables) is dict and sys.getrefcount(variables) <= _UNSHARED:
        variables.clear()  # or the copy would keep alive what the program goes on to delete
    if frame.f_code.co_name.startswith("<") and frame.f_code.co_name != "<module>":
        return None, None  # no statement could name a lambda's variable
    models = [each for each in models if any(own is weight for own in each[1].parameters())]
    return max(models, key=lambda each: len(list(each[1].modules())), default=(None, None))


def watch_optimizers(module: Any) -> None:
    def made(_began: float, _result: Any, optimizer: Any, *_args: Any, **_kwargs: Any) -> None:
        name, defaults = type(optimizer).__name__, optimizer.defaults
        fused = {key: bool(defaults[key]) for key in ("fused",) if key in defaults}
        calls.note(name, {**fused, "is_named": name in calls.own_frame().f_code.co_names})
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        found = {"class": name, "convolutions": any(weight.ndim > 2 for weight in weights)}
        calls.note("optimizer", {**found, "model": model_of(optimizer)[0] if weights else None})

    def stepped(optimizer: Any) -> None:
        """Fused kernels take only dense gradients of real numbers."""
        gradients = (weight.grad for group in optimizer.param_groups for weight in group["params"])
        if loop.steps:
            loop.on_optimizer.remove(stepped)
        if any(each is not None and (each.is_sparse or each.is_complex()) for each in gradients):
            settings.describe("switches", "gradients", lambda: {"cannot_fuse": True})

    observe(module.Optimizer, "__init__", after=made)
    loop.on_optimizer.add(stepped)


def watch_ddp(module: Any) -> None:
    def made(_began: float, _result: Any, ddp: Any, *_args: Any, **_kwargs: Any) -> None:
        names = ("find_unused_parameters", "gradient_as_bucket_view", "static_graph")
        calls.note("DistributedDataParallel", attributes(ddp, names))

    observe(module.DistributedDataParallel, "__init__", after=made)


def watch_trainer_arguments(module: Any) -> None:
    def made(arguments: Any, *_args: Any, **_kwargs: Any) -> None:
        # Only now does it show which of this setting's two names was given.
        calls.note("TrainingArguments", attributes(arguments, ("activation_checkpointing",)))

    observe(module.TrainingArguments, "__post_init__", before=made)
