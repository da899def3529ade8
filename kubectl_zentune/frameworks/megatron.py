"""Megatron-LM, and NeMo with Megatron-Bridge, which give the same settings dotted keys."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_zentune.frameworks.base import Framework, as_pair, has_option
from kubectl_zentune.frameworks.settings.base import Offer, Tie, doublings
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, Ladder
from kubectl_zentune.frameworks.settings.layout import Degree, GlobalBatch
from kubectl_zentune.frameworks.settings.loader import Loader
from kubectl_zentune.frameworks.traits import JobTraits, Place

_ANY = r"(.*\.)?"  # a section of NeMo's config
_PIPELINE = _ANY + "pipeline_model_parallel_size"
_FEWER_LAYERS = "With 'block', only some layers are recomputed: fewer are faster, and need more memory."


def _as_option(key: str, text: str) -> Place:
    name = key.replace("_", "-")
    return Place.switch(name, text) if text in TURN_ON else Place.flag(name, text)


def _has_experts(traits: JobTraits) -> bool:
    """The balance loss and the experts' capacity are both per micro-batch."""
    return (
        traits.is_on(_ANY + "num_(moe_)?experts")
        or (traits.number(_ANY + "expert_model_parallel_size") or 1) > 1
    )


def _is_interleaved(traits: JobTraits) -> bool:
    return traits.is_on(r".*virtual.*") or traits.is_on(_ANY + "pipeline_model_parallel_layout")


def _has_uneven_stages(traits: JobTraits) -> bool:
    return bool(
        traits.written(r".*(first|last)_pipeline.*|.*in_pipeline_split|.*pipeline_num_layers|.*hybrid.*")
    )


def _tensor_dimensions(traits: JobTraits) -> list[int | None]:
    heads = traits.number(_ANY + "num_attention_heads")
    others = (traits.number(_ANY + key) for key in ("num_query_groups", "ffn_hidden_size", "seq_length"))
    is_grouped = traits.is_on(_ANY + "group_query_attention") or traits.override is as_pair
    groups, *rest = others
    return [heads, groups if is_grouped else heads, *filter(None, rest)]


def _least_tensor_size(traits: JobTraits) -> int:
    """Megatron-LM turns sequence parallelism off by itself; its core, under NeMo, refuses it."""
    refuses = traits.override is as_pair and traits.value(_ANY + "sequence_parallel") != "false"
    return 2 if refuses or traits.is_on(_ANY + "tp_comm_overlap") else 1


def _recomputes_fully(traits: JobTraits) -> bool:
    return traits.value(_ANY + "recompute_granularity") == "full"


_BATCH = GlobalBatch(
    _ANY + "micro_batch_size",
    _ANY + "global_batch_size",
    (
        Degree(
            _ANY + "tensor_model_parallel_size", _tensor_dimensions, _least_tensor_size, _has_experts, True
        ),
        Degree(
            _PIPELINE,
            lambda traits: [None if _recomputes_fully(traits) else traits.number(_ANY + "num_layers")],
            fixed=lambda traits: _has_experts(traits) or _has_uneven_stages(traits),
        ),
        Degree(_ANY + "context_parallel_size", fixed=lambda _traits: True),
    ),
    fixed=lambda traits: traits.written(_ANY + "(rampup_batch_size|step_batch_size_schedule)"),
    loss_depends=_has_experts,
    whole_rounds=_is_interleaved,
)


class _FullRecomputation:
    """It cannot be switched to selective, which refuses the two other flags, but it can be thinned."""

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        method, count = traits.find(_ANY + "recompute_method"), traits.find(_ANY + "recompute_num_layers")
        if not (_recomputes_fully(traits) and method and count and count.number):
            return
        layers = traits.number(_ANY + "num_layers")
        per_stage = layers // (traits.number(_PIPELINE) or 1) if layers and not _is_interleaved(traits) else 1
        values: dict[Place, list[int] | list[str]] = {}
        ties: tuple[Tie, ...] = ()
        if method.word == "block":
            values[count] = doublings(count.number)
        elif method.word == "uniform":
            values[method] = ["uniform", "block"]
            values[count] = sorted({count.number, *doublings(max(per_stage // 2, 1))})
            ties = (Tie(f"{{0}} == 'block' or {{1}} == {count.number}", (method, count)),)
        values = {place: each for place, each in values.items() if len(each) > 1}
        if values:
            yield Offer("checkpointing", values, _FEWER_LAYERS, ties, spends_memory=True)


def _has_copies(traits: JobTraits) -> bool:
    split = (traits.number(_ANY + "tensor_model_parallel_size") or 1) * (traits.number(_PIPELINE) or 1)
    return traits.world_size > split and not traits.written(r".*fsdp.*|.*delay_wgrad_compute")


_SETTINGS = (
    _BATCH,
    _FullRecomputation(),
    Ladder("checkpointing", "recompute_activations", TURN_OFF),
    Loader(),
)
# Not a wrapper with a parser of its own: only Megatron-LM is given the model's dimensions like this.
_DIMENSIONS = {"num-layers", "hidden-size", "num-attention-heads"}

MEGATRON = Framework(
    "Megatron-LM",
    lambda view: set(view.flags) >= _DIMENSIONS and "micro-batch-size" in view.flags,
    _as_option,
    (
        *_SETTINGS,
        Ladder("attention", "attention_backend", ("unfused", "auto")),
        Ladder("overlap", "overlap_grad_reduce", TURN_ON, "false", when=_has_copies),
    ),
)
NEMO = Framework(
    "NeMo",
    lambda view: has_option(view, r"(model|train)\.((micro|global)_batch_size|\w+_model_parallel_size)"),
    as_pair,
    _SETTINGS,
)
MEGATRON_WRAPPER = replace(
    NEMO,
    name="Megatron",
    recognises=lambda view: has_option(view, "(tensor|pipeline)_model_parallel_size"),
    override=None,
)
