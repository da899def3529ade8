"""Plain PyTorch programs, whose settings go by many names, and the variables that any of them reads."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_zentune.frameworks.base import Framework, as_pair, runs
from kubectl_zentune.frameworks.deepspeed import may_fix_batch
from kubectl_zentune.frameworks.settings.base import Offer, Test, Topic, always, doublings
from kubectl_zentune.frameworks.settings.batch import (
    Update,
    larger_batch,
    split_offers,
    takes_effect,
    update_of,
)
from kubectl_zentune.frameworks.settings.ladder import (
    TURN_OFF,
    TURN_ON,
    Ladder,
    can_compile,
    has_tensor_cores,
    has_tf32,
)
from kubectl_zentune.frameworks.settings.layout import GlobalBatch
from kubectl_zentune.frameworks.settings.loader import ASSUMED_CORES, Loader
from kubectl_zentune.frameworks.traits import JobTraits, Place

_ANY = r"(.*\.)?"
# Where a program has a micro-batch too, its plain `batch_size` is the global one.
MICRO_BATCH = (
    r"((train_)?(micro|per_device|per_gpu|device|local)_?(train_)?batch(_size)?(_per_gpu)?"
    r"|batch_size_per_(gpu|device)|mbs)"
)
BATCH = r"((train(ing)?_)?batch(_?size)?|bs|bsz)"
GLOBAL_BATCH = r"((train_)?(global|total|effective)_(train_)?batch(_size)?|gbs)"
_ACCUMULATION = (
    r"((num_)?(grad(ient)?_)?acc(um(ulation)?)?_(steps?|iters?|freq)|grad(ient)?_acc(um(ulation)?)?"
    r"|accum(ulate|ulation)?|accumulate_grad_batches|update_freq)"
)


def _one_of(traits: JobTraits, pattern: str) -> Place | None:
    """An argument, a key or a variable that the job writes, or else an option that the probe saw."""
    variables = [] if traits.written(_ANY + pattern) else traits.variables(rf"(\w+_)?{pattern}")
    if variables:
        return variables[0] if len(variables) == 1 else None
    return traits.find(_ANY + pattern)


class _Batch:
    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        micro = _one_of(traits, MICRO_BATCH)
        size = micro or _one_of(traits, BATCH)
        steps, total = _one_of(traits, _ACCUMULATION), _one_of(traits, GLOBAL_BATCH)
        environments = None if size else _one_of(traits, "(num|n)_envs")  # of a rollout, stepped as one batch
        if environments:
            yield from larger_batch(environments)
        if size is None or may_fix_batch(traits):
            return
        if total and total.text is None and not total.is_written:
            total = None
        if total and size.name != total.name:
            if not steps:
                yield from GlobalBatch(size.name, total.name).offers_at(traits, size, total)
        elif _is_per_pass(traits, size) and (steps is None or takes_effect(traits, steps)):
            yield from split_offers(traits, size, steps)
        else:
            yield from larger_batch(size)

    def update(self, traits: JobTraits) -> Update | None:
        micro = _one_of(traits, MICRO_BATCH)
        size = micro or _one_of(traits, BATCH)
        steps, total = _one_of(traits, _ACCUMULATION), _one_of(traits, GLOBAL_BATCH)
        if may_fix_batch(traits) or (steps and not takes_effect(traits, steps)):
            return None
        pace = traits.profile.pace if traits.profile else None
        if traits.profile and not (micro or traits.loader or (pace and pace.unit == "samples/s")):
            return None  # a plain `batch_size` may be either, and nothing would check a trial's
        if total and total.number:
            return None if steps else Update(adds_passes=size is not None and size.name != total.name)
        if size is None:
            return None
        return update_of(size, steps) if _is_per_pass(traits, size) else Update()


def _is_per_pass(traits: JobTraits, size: Place) -> bool:
    """Some programs divide their batch among the processes, or by the accumulation."""
    return traits.loader is None or traits.loader.arguments.get("batch_size") in (None, size.number)


def _switch(topic: Topic, names: str, rungs: tuple[str, ...], when: Test = always) -> Ladder:
    return Ladder(topic, rf"{_ANY}(use_|enable_)?({names})", rungs, when=when, reads_words=False)


PROGRAM_SETTINGS = (
    _Batch(),
    _switch("checkpointing", "(activation|gradient|grad)_checkpoint(ing)?|checkpoint_activations", TURN_OFF),
    _switch("offload", "offload_activations|activation_offload(ing)?", TURN_OFF),
    _switch("offload", "(fsdp_)?cpu_offload", TURN_OFF),
    _switch("compile", "(torch_?)?compile(_model)?", TURN_ON, can_compile),
    _switch("kernels", "channels_last", TURN_ON, has_tensor_cores),
    _switch(
        "precision", "amp|bf16", TURN_ON, lambda traits: has_tensor_cores(traits) and not traits.is_on("fp16")
    ),
    _switch("precision", "(allow_)?tf32", TURN_ON, has_tf32),
    Loader(),
)
_HAS_HYDRAS_WORDS = runs(r"\s(--config-(name|path|dir)|-c[npd])[ =]|\s(\+\+?[\w./]+|hydra\.[\w.]+)=")

PYTORCH = Framework("PyTorch", lambda _view: True, settings=PROGRAM_SETTINGS)
HYDRA = Framework(
    "Hydra",
    lambda view: _HAS_HYDRAS_WORDS(view) or any("." in name for name in view.args),
    as_pair,
    PROGRAM_SETTINGS,
)

# Variables. But for the threads of a job without a GPU, no gain has been measured for any of them.


def _variable(traits: JobTraits, *names: str) -> Place | None:
    """The first that the job sets, or else the last name. None if the job works it out when it runs."""
    for name in names:
        if name in traits.view.env:
            text = traits.view.env[name]
            return None if text is None else Place("env", name, text)
    return Place("env", names[-1], None, is_written=False)


def _with_own(values: Sequence[int], place: Place) -> list[str]:
    texts = [str(value) for value in values]
    return [*texts, place.text] if place.text else texts


class _Threads:
    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        place = _variable(traits, "MKL_NUM_THREADS", "OMP_NUM_THREADS")  # in PyTorch's order of preference
        looks_like_it = re.search(r"python|torch|accelerate|deepspeed|\.py\b", traits.view.text)
        if traits.inspection and "jax" in traits.inspection.adapters and not traits.inspection.torch:
            return  # XLA does not read these
        if place and (looks_like_it or traits.cores or traits.has_gpu or place.is_written):
            reason = "PyTorch sizes its thread pool to the node, not to the CPU limit; torchrun sets it to 1."
            counts = doublings(traits.cores or ASSUMED_CORES)
            yield Offer("threads", {place: _with_own(counts, place)}, reason)


class _Allocator:
    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        names = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")  # torch 2.13 prefers the first
        place = _variable(traits, *names, names[0])
        if place is None or not traits.has_cuda:
            return
        parts = [part.strip() for part in (place.text or "").split(",") if part.strip()]
        if any(part.startswith("backend:") or "$" in part for part in parts):
            return  # only the native allocator has segments
        others = [part for part in parts if not part.startswith("expandable_segments:")]
        is_on = "expandable_segments:True" in parts
        other = ",".join([*others, f"expandable_segments:{not is_on}"])
        reason = "Expandable segments cut fragmentation, and with it the allocator's slow retries."
        yield Offer("minor", {place: [place.text or "expandable_segments:False", other]}, reason)


def _network(traits: JobTraits) -> str | None:
    """What NCCL uses between nodes: `IB`, `Socket`, or a plugin, for which its own settings do nothing."""
    on_gloo = traits.value(r"(\w+_)?backend") == "gloo"
    if traits.nodes == 1 or not traits.has_cuda or on_gloo:
        return None
    logged = re.search(r"NCCL INFO Using network (\w+)", traits.log)
    if logged:
        return "IB" if logged[1].startswith("IB") else logged[1]
    if any("efa" in name for name in traits.resources) or traits.variables("fi_provider|nccl_net_plugin"):
        return "plugin"
    if traits.view.env.get("NCCL_IB_DISABLE") == "1":
        return "Socket"
    has_device = any(re.search("rdma|roce|infiniband|mlnx|hostdev", name) for name in traits.resources)
    return "IB" if has_device or traits.variables("nccl_ib_hca") else "Socket"


@dataclass(frozen=True)
class _Nccl:
    name: str
    values: tuple[int, ...]
    reason: str
    network: str | None = None  # None: any

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        place, network = _variable(traits, self.name), _network(traits)
        if place and network and self.network in (None, network):
            yield Offer("minor", {place: _with_own(self.values, place)}, self.reason)


VARIABLES = replace(
    PYTORCH,
    settings=(
        _Threads(),
        _Allocator(),
        _Nccl("NCCL_BUFFSIZE", (4 << 20, 8 << 20, 16 << 20), "A larger buffer keeps a fast link full."),
        _Nccl(
            "NCCL_IB_QPS_PER_CONNECTION", (1, 2, 4), "More queue pairs use more paths of the fabric.", "IB"
        ),
        _Nccl("NCCL_SOCKET_NTHREADS", (1, 2, 4), "One thread cannot fill a fast Ethernet link.", "Socket"),
        _Nccl("NCCL_NSOCKS_PERTHREAD", (1, 4, 8), "Clouds cap the speed of each connection.", "Socket"),
    ),
)
