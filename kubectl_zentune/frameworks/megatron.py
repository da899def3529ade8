"""Megatron-LM, and NeMo with Megatron-Bridge, which give the same settings dotted keys."""

from __future__ import annotations

from kubectl_zentune.frameworks.base import Framework, as_pair, has_option

# Not a wrapper with a parser of its own: only Megatron-LM is given the model's dimensions like this.
_DIMENSIONS = {"num-layers", "hidden-size", "num-attention-heads"}

MEGATRON = Framework("Megatron-LM", lambda view: set(view.flags) >= _DIMENSIONS)
NEMO = Framework(
    "NeMo",
    lambda view: has_option(view, r"(model|train)\.((micro|global)_batch_size|\w+_model_parallel_size)"),
    as_pair,
)
