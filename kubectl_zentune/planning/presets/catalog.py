"""The presets, one entry a framework. docs/presets.md names the source that each was checked against."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from kubectl_zentune.planning.presets import values
from kubectl_zentune.planning.presets.job_traits import JobTraits, Place
from kubectl_zentune.planning.presets.values import Values, fixed

Test = Callable[[JobTraits], object]


def _always(_traits: JobTraits) -> bool:
    return True


@dataclass(frozen=True)
class Pick:
    """One knob. It takes the places that `existing` matches; with none, `new` is added if `may_add` holds."""

    existing: str
    values: Values
    reason: str
    new: Place | None = None
    when: Test = _always
    may_add: Test = _always


@dataclass(frozen=True)
class Preset:
    name: str
    applies: Test
    picks: tuple[Pick, ...]
    # Picks, by `existing`, that are taken together or not at all, and the product that they must keep.
    fixed_product: tuple[tuple[str, ...], Callable[[JobTraits], int | None]] | None = None


def _variable(name: str, tried: Values, reason: str, when: Test = _always, existing: str = "") -> Pick:
    return Pick(existing or name, tried, reason, Place("env", name, None), when)


def _runs_pytorch(traits: JobTraits) -> bool:
    looks_like_it = re.search(r"python|torch|accelerate|deepspeed|\.py\b", traits.view.text)
    return bool(looks_like_it or traits.cores or traits.gpus or traits.variables("(OMP|MKL)_NUM_THREADS"))


def _has_gpu(traits: JobTraits) -> bool:
    return traits.gpus > 0


def _uses_nccl_between_nodes(traits: JobTraits) -> bool:
    on_gloo = traits.says(r"(\w+_)?backend", "gloo")
    return traits.nodes > 1 and "nvidia.com/gpu" in traits.resources and not on_gloo


def _network(traits: JobTraits) -> str:
    """`IB`, `Socket`, or the name of a plugin, for which NCCL's own network settings do nothing."""
    logged = re.search(r"NCCL INFO Using network (\w+)", traits.log)
    if logged:
        return "IB" if logged[1].startswith("IB") else logged[1]
    if any("efa" in name for name in traits.resources) or traits.variables("FI_PROVIDER|NCCL_NET_PLUGIN"):
        return "plugin"
    if traits.view.env.get("NCCL_IB_DISABLE") == "1":
        return "Socket"
    has_device = any(re.search("rdma|roce|infiniband|mlnx|hostdev", name) for name in traits.resources)
    return "IB" if has_device or traits.variables("NCCL_IB_HCA") else "Socket"


# In TrainingArguments, and not in the `*_no_trainer.py` examples that borrow its other names.
_TRAINER_ONLY = (
    r"do_(train|eval)|dataloader_\w+|(logging|save|eval)_(steps|strategy)|evaluation_strategy|save_total_limit|"
    r"overwrite_output_dir|warmup_(ratio|steps)|max_steps|bf16|fp16|tf32|optim|use_cpu|disable_tqdm|fsdp|ddp_\w+"
)


def _parses_training_arguments(traits: JobTraits) -> bool:
    """Whether the program takes every flag of TrainingArguments, so that one may be added."""
    if traits.script is not None:
        return bool(
            re.search(
                r"(HfArgumentParser|TrlParser)\(.{0,300}?(TrainingArguments|Config)", traits.script, re.S
            )
        )
    name = traits.view.name or ""
    if "no_trainer" in name or not traits.options("per_device_train_batch_size|output_dir"):
        return False
    is_example = re.search(
        r"\brun_(clm|mlm|glue|ner|qa|summarization|translation)\b|\btrl\b|sft_trainer", name
    )
    is_logged = re.search(r"parameters:? (Seq2Seq)?TrainingArguments\(", traits.log)
    has_its_flags = traits.options("per_device_train_batch_size") and len(traits.options(_TRAINER_ONLY)) >= 2
    return bool(is_example or is_logged or has_its_flags)


def _trainer_flag(name: str, tried: Values, reason: str, when: Test = _always) -> Pick:
    return Pick(name, tried, reason, Place("flag", name, None), when, _parses_training_arguments)


def _is_megatron_lm(traits: JobTraits) -> bool:
    """Not a wrapper with a parser of its own: only Megatron-LM is given the model's dimensions like this."""
    return {"num-layers", "hidden-size", "num-attention-heads"} <= set(traits.view.flags)


def _recomputes_fully(traits: JobTraits) -> bool:
    return traits.says("recompute_granularity", "full")


_WORKERS = "Too few loader processes starve training, and too many fight it for cores."
_PINNING = "Pinned memory speeds up copies to the GPU, and costs a thread."
_PREFETCH = "A deeper queue of ready batches hides slow reads."
_SPLIT = "Larger passes use the device better. Batch times accumulation is kept, so each update is the same."

PRESETS = (
    Preset(
        "Hugging Face Trainer",
        lambda traits: traits.options("per_device_train_batch_size") or _parses_training_arguments(traits),
        (
            _trainer_flag("per_device_train_batch_size", values.device_batches, _SPLIT),
            _trainer_flag("gradient_accumulation_steps", values.accumulation_steps, _SPLIT),
            _trainer_flag("dataloader_num_workers", values.loader_workers, _WORKERS),
            _trainer_flag("dataloader_pin_memory", values.booleans, _PINNING, _has_gpu),
            _trainer_flag("dataloader_prefetch_factor", fixed(2, 4, 8), _PREFETCH, _has_gpu),
        ),
        fixed_product=(("per_device_train_batch_size", "gradient_accumulation_steps"), values.trainer_batch),
    ),
    Preset(
        "Megatron",
        lambda traits: traits.options("micro_batch_size"),
        (
            Pick(
                "micro_batch_size",
                values.micro_batches,
                "Larger passes use the GPU better. The global batch is given, so each update is the same.",
            ),
            Pick(
                "recompute_activations",
                fixed("false", "true"),
                "Recomputing attention costs time, and frees memory for a larger micro-batch.",
                Place("switch", "recompute-activations", None),
                may_add=lambda traits: (
                    _is_megatron_lm(traits) and not traits.options(r"\w*(recompute|offload)\w*")
                ),
            ),
            Pick(
                "recompute_method",
                fixed("uniform", "block"),
                "'block' recomputes only some layers, which is faster where memory allows.",
                when=_recomputes_fully,
            ),
            Pick(
                "recompute_num_layers",
                values.recomputed_layers,
                "With 'block', fewer recomputed layers are faster and need more memory.",
                when=_recomputes_fully,
            ),
        ),
    ),
    Preset(
        "Lightning, NeMo and Hydra",
        lambda traits: traits.view.args or any("." in name for name in traits.view.flags),
        (
            Pick("num_workers", values.loader_workers, _WORKERS),
            Pick("pin_memory", values.booleans, _PINNING, when=_has_gpu),
            Pick("persistent_workers", values.booleans, "Workers that outlive an epoch need no restart."),
        ),
    ),
    Preset(
        "PyTorch",
        _always,
        (
            _variable(
                "OMP_NUM_THREADS",
                values.threads,
                "PyTorch sizes its thread pool to the node, not to the CPU limit; torchrun sets it to 1.",
                when=_runs_pytorch,
                existing="MKL_NUM_THREADS|OMP_NUM_THREADS",
            ),
            Pick(
                r"(num_?|n_)?((data_?)?loader_|data(set)?_)?(num_)?workers", values.loader_workers, _WORKERS
            ),
            Pick(r"(dataloader_)?prefetch_factor", fixed(2, 4, 8), _PREFETCH),
            Pick(r"pin_mem(ory)?", values.switch, _PINNING, when=_has_gpu),
        ),
    ),
    Preset(
        "CUDA",
        lambda traits: "nvidia.com/gpu" in traits.resources,
        (
            _variable(
                "PYTORCH_CUDA_ALLOC_CONF",
                values.allocator,
                "Expandable segments cut fragmentation, and with it the allocator's slow retries.",
                existing="PYTORCH_(CUDA_)?ALLOC_CONF",
            ),
        ),
    ),
    Preset(
        "NCCL",
        _uses_nccl_between_nodes,
        (
            _variable(
                "NCCL_BUFFSIZE", fixed(4 << 20, 8 << 20, 16 << 20), "A larger buffer keeps a fast link full."
            ),
            _variable(
                "NCCL_IB_QPS_PER_CONNECTION",
                fixed(1, 2, 4),
                "More queue pairs spread the traffic over more paths of the fabric.",
                lambda traits: _network(traits) == "IB",
            ),
            _variable(
                "NCCL_SOCKET_NTHREADS",
                fixed(1, 2, 4),
                "One thread cannot fill a fast Ethernet link.",
                lambda traits: _network(traits) == "Socket",
            ),
            _variable(
                "NCCL_NSOCKS_PERTHREAD",
                fixed(1, 4, 8),
                "Clouds cap the speed of each connection, so more of them carry more.",
                lambda traits: _network(traits) == "Socket",
            ),
        ),
    ),
)
