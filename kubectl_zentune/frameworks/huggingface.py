"""The Hugging Face Trainer, and the four frameworks that are built on it."""

import re
from dataclasses import replace
from functools import partial

from kubectl_zentune.frameworks.base import Framework, as_flag, as_pair, has_option, runs
from kubectl_zentune.frameworks.deepspeed import may_fix_batch
from kubectl_zentune.frameworks.settings.base import SpeedSetting, on_gpu
from kubectl_zentune.frameworks.settings.batch import BatchSplit
from kubectl_zentune.frameworks.settings.ladder import (
    TURN_OFF,
    TURN_ON,
    Ladder,
    can_compile,
    has_flash_attention,
    has_flash_attention_3,
    has_liger,
    has_tensor_cores,
    has_tf32,
    is_half_precision,
)
from kubectl_zentune.frameworks.settings.loader import Loader
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.jobs.program import ProgramView

_framework = partial(Framework, counts_updates=True)

# The Trainer


def _runs_trainer(view: ProgramView) -> bool:
    """The `*_no_trainer.py` examples borrow its names."""
    return "no_trainer" not in (view.name or "") and has_option(view, "per_device_train_batch_size")


def _runs_example(view: ProgramView) -> bool:
    """An example takes every flag of TrainingArguments, unless it is given one file in their place."""
    names = r"\brun_(clm|mlm|glue|ner|qa|summarization|translation)\.py|\bsft_trainer\b"
    return bool(view.flags and re.search(names, view.name or ""))


def _batch_is_fixed(traits: JobTraits) -> bool:
    # GRPO refuses a generation batch that the per-device batch does not divide.
    has_generation_batch = traits.written("generation_batch_size") and not _divides_generation_batch(traits)
    return bool(may_fix_batch(traits) or traits.is_on("auto_find_batch_size") or has_generation_batch)


def _divides_generation_batch(traits: JobTraits) -> bool:
    size, steps = traits.number("per_device_train_batch_size"), traits.number("gradient_accumulation_steps")
    generated = traits.number("generation_batch_size")
    return bool(size and steps and generated and generated % (size * steps * traits.world_size) == 0)


def _pairs_samples(traits: JobTraits) -> bool:
    """KTO forms its KL pairs within a pass. Trials would show that, so this only saves them."""
    is_command = re.search(r"\btrl +kto\b|\bkto(\.py)?(\s|$)", traits.view.text) is not None
    return is_command or traits.value("stage", "rl", "rlhf_type") == "kto"


def _compiling_turns_on_tf32(traits: JobTraits) -> bool:
    return traits.value("tf32") is None and not traits.is_on("bf16") and not traits.is_on("fp16")


def _may_use_bf16(traits: JobTraits) -> bool:
    """The Trainer refuses it beside fp16, and where a DeepSpeed config says otherwise."""
    has_device = has_tensor_cores(traits) or traits.is_on("use_cpu")
    is_known = traits.inspection is not None or not traits.view.unread_files
    return has_device and is_known and not traits.is_on("fp16") and not traits.find("deepspeed")


def _may_use_tf32(traits: JobTraits) -> bool:
    return has_tf32(traits) and not is_half_precision(traits)


def _has_fused_adam(traits: JobTraits) -> bool:
    return traits.has_gpu and bool(traits.written("optim|optimizer")) and not traits.is_on("deepspeed")


_FLASH_3 = "flash_attention_3"


def _has_both_flashes(traits: JobTraits) -> bool:
    return has_flash_attention(traits) and has_flash_attention_3(traits)


def _attention(key: str, eager: str, flash: str, default: str | None = None) -> tuple[SpeedSetting, ...]:
    """The first that applies is taken. A model that is given no kernel uses SDPA."""
    return (
        Ladder("attention", key, (eager, "sdpa", flash, _FLASH_3), default, when=_has_both_flashes),
        Ladder("attention", key, (eager, "sdpa", _FLASH_3), default, when=has_flash_attention_3),
        Ladder("attention", key, (eager, "sdpa", flash), default, when=has_flash_attention),
        Ladder("attention", key, (eager, "sdpa"), when=lambda traits: traits.value(key) == eager),
    )


_SPLIT = BatchSplit(
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    fixed=_batch_is_fixed,
    loss_depends=_pairs_samples,
    also_counts="steps_per_generation",
)
_CHECKPOINTING = Ladder("checkpointing", "activation_checkpointing gradient_checkpointing", TURN_OFF, "false")
_COMPILE = Ladder("compile", "torch_compile", TURN_ON, "false", can_compile, _compiling_turns_on_tf32)
_LIGER = Ladder("kernels", "use_liger_kernel", TURN_ON, "false", when=has_liger)
_BF16 = Ladder("precision", "bf16", TURN_ON, "false", when=_may_use_bf16)
_LOADER = Loader("dataloader_num_workers", may_add=True, default="0")
_SHARED = (
    _COMPILE,
    Ladder("kernels", "optim optimizer", ("adamw_torch", "adamw_torch_fused"), when=_has_fused_adam),
    Ladder("precision", "tf32", TURN_ON, "false", when=_may_use_tf32),
    Ladder("sharding", "fsdp", ("full_shard", "shard_grad_op")),
    Ladder("sharding", "fsdp", ("full_shard auto_wrap", "shard_grad_op auto_wrap")),
    Ladder("sharding", r"(fsdp_config\.)?(fsdp_)?reshard_after_forward", TURN_OFF),
    Ladder("offload", r"fsdp_config\.(fsdp_)?(cpu_offload|offload_params)", TURN_OFF),
    Ladder("checkpointing", r"fsdp_config\.(fsdp_)?activation_checkpointing", TURN_OFF),
)
_ATTENTION = _attention("attn_implementation", "eager", "flash_attention_2")

TRAINER = _framework(
    "Hugging Face Trainer",
    _runs_trainer,
    settings=(_SPLIT, _CHECKPOINTING, *_ATTENTION, _LIGER, _BF16, *_SHARED, _LOADER),
    probe_name="transformers",
)
TRAINER_EXAMPLE = replace(TRAINER, recognises=_runs_example, override=as_flag, probe_name=None)

# TRL turns on checkpointing and bf16 by default.

_CHECKPOINTING_ON = replace(_CHECKPOINTING, default="true")


def _compiling_turns_on_tf32_in_trl(traits: JobTraits) -> bool:
    return traits.value("bf16") == "false" and _compiling_turns_on_tf32(traits)


TRL = _framework(
    "TRL",
    runs(r"\btrl +(sft|dpo|grpo|kto|reward|rloo)\b|\btrl[./]scripts[./]"),
    as_flag,
    (
        _SPLIT,
        _CHECKPOINTING_ON,
        *_attention("attn_implementation", "eager", "flash_attention_2", "sdpa"),
        _LIGER,
        replace(_BF16, default="true"),
        replace(_COMPILE, loses_precision=_compiling_turns_on_tf32_in_trl),
        *_SHARED[1:],
        _LOADER,
    ),
)

# LLaMA-Factory takes `key=value` after a file, and flags without one.

_LLAMA_FACTORY = r"\b(llamafactory-cli|lmf) +train\b|\bllamafactory[./](cli +train|launcher(\.py)?)\b"

LLAMA_FACTORY = _framework(
    "LLaMA-Factory",
    runs(rf"({_LLAMA_FACTORY})[\s\\]+[^-\s\\]"),
    as_pair,
    (
        _SPLIT,
        Ladder("checkpointing", "disable_gradient_checkpointing", TURN_ON, "false"),
        Ladder("attention", "flash_attn", ("disabled", "auto", "fa2"), "auto", when=has_flash_attention),
        Ladder(
            "attention", "flash_attn", ("disabled", "sdpa"), when=lambda traits: traits.written("flash_attn")
        ),
        Ladder("kernels", "enable_liger_kernel", TURN_ON, "false", when=has_liger),
        _BF16,
        *_SHARED,
        _LOADER,
    ),
)
LLAMA_FACTORY_FLAGS = replace(LLAMA_FACTORY, recognises=runs(_LLAMA_FACTORY), override=as_flag)

# axolotl

# These also take a word such as `auto`, so their options have a value.
_AXOLOTL_VALUED = ("gradient_checkpointing", "activation_offloading", "torch_compile", "bf16", "tf32")


def _as_axolotl_option(key: str, text: str) -> Place:
    name = key.replace("_", "-")
    if text.lower() not in TURN_ON or key in _AXOLOTL_VALUED:
        return as_flag(name, text)
    return Place.switch(name if text.lower() == "true" else f"no-{name}", "true")


def _axolotl_fixes_batch(traits: JobTraits) -> bool:
    """`batch_size` sets the accumulation. With packing, a pass is filled with other samples."""
    return bool(_batch_is_fixed(traits) or traits.written("batch_size"))


AXOLOTL = _framework(
    "axolotl",
    runs(r"\baxolotl +train\b"),
    _as_axolotl_option,
    (
        BatchSplit(
            "micro_batch_size",
            "gradient_accumulation_steps",
            fixed=_axolotl_fixes_batch,
            loss_depends=_pairs_samples,
            trainer_key="per_device_train_batch_size",
        ),
        Ladder("offload", "activation_offloading", TURN_OFF),
        # It refuses offloading without checkpointing.
        replace(
            _CHECKPOINTING,
            keys="gradient_checkpointing",
            when=lambda traits: not traits.is_on("activation_offloading"),
        ),
        *_ATTENTION,
        *_SHARED,
        _LOADER,
    ),
)
AXOLOTL_MODULE = replace(AXOLOTL, recognises=runs(r"\baxolotl\.cli\.train\b"), override=as_flag)  # with Fire

# ms-swift works out the accumulation, and so keeps no product, unless it is given.

_SWIFT_OFFLOAD = ("zero3_offload", "zero3"), ("zero2_offload", "zero2")

SWIFT = _framework(
    "ms-swift",
    runs(r"\bswift +(sft|pt|rlhf)\b|\bswift[./]cli[./](sft|pt|rlhf)\b"),
    as_flag,
    (
        _SPLIT,
        replace(_CHECKPOINTING_ON, keys="gradient_checkpointing"),
        *_attention("attn_impl", "eager", "flash_attn", "sdpa"),
        _LIGER,
        *(
            Ladder("offload", "deepspeed", rungs, when=lambda t: t.written("deepspeed"))
            for rungs in _SWIFT_OFFLOAD
        ),
        Ladder("sharding", "deepspeed", ("zero3", "zero2", "zero1"), when=on_gpu),
        *_SHARED,
        replace(_LOADER, default="1"),
    ),
)
