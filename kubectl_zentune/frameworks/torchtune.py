"""torchtune, whose recipes take a YAML config."""

from kubectl_zentune.frameworks.base import Framework, as_pair, runs
from kubectl_zentune.frameworks.settings.base import on_gpu
from kubectl_zentune.frameworks.settings.batch import BatchSplit
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, Ladder, can_compile
from kubectl_zentune.frameworks.traits import JobTraits


def _does_not_offload(traits: JobTraits) -> bool:
    """A recipe refuses offloading without checkpointing, so it must be seen to be off."""
    offloading = traits.value("enable_activation_offloading")
    return offloading == "false" or (offloading is None and bool(traits.view.files))


def _may_not_accumulate(traits: JobTraits) -> bool:
    return traits.is_on("optimizer_in_bwd")


TORCHTUNE = Framework(
    "torchtune",
    runs(r"\btune +run\b"),
    as_pair,
    (
        BatchSplit("batch_size", "gradient_accumulation_steps", fixed=_may_not_accumulate),
        Ladder("checkpointing", "enable_activation_checkpointing", TURN_OFF, when=_does_not_offload),
        Ladder("offload", "enable_activation_offloading", TURN_OFF),
        Ladder("offload", "fsdp_cpu_offload", TURN_OFF),
        Ladder("sharding", "fsdp_reshard_after_forward", TURN_OFF),
        Ladder("compile", "compile", TURN_ON, "false", when=can_compile),
        Ladder("kernels", "optimizer.fused", TURN_ON, when=on_gpu),
    ),
    counts_updates=True,
    paths={"checkpointer.checkpoint_dir": "input"},  # the model to start from
)
