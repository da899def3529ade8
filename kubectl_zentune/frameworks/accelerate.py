"""FSDP and DeepSpeed under `accelerate launch`: its config file, or the launcher's flags, which beat it."""

from kubectl_zentune.frameworks.base import Framework, runs
from kubectl_zentune.frameworks.settings.base import Topic
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, Ladder
from kubectl_zentune.frameworks.traits import ACCELERATE_KEYS

_STRATEGIES = ("FULL_SHARD", "SHARD_GRAD_OP")
_HYBRID_STRATEGIES = ("HYBRID_SHARD", "HYBRID_SHARD_ZERO2")


def _in_config(topic: Topic, key: str, rungs: tuple[str, ...]) -> Ladder:
    return Ladder(topic, key, rungs, file=ACCELERATE_KEYS)


ACCELERATE = Framework(
    "accelerate",
    runs(r"\baccelerate[ -]launch\b|\baccelerate\.commands\.launch\b|--accelerate[_-]config\b"),
    settings=(
        _in_config("checkpointing", "fsdp_config.fsdp_activation_checkpointing", TURN_OFF),
        _in_config("offload", "fsdp_config.fsdp_offload_params", TURN_OFF),
        _in_config("sharding", "fsdp_config.fsdp_sharding_strategy", _STRATEGIES),
        _in_config("sharding", "fsdp_config.fsdp_sharding_strategy", _HYBRID_STRATEGIES),
        # A Boolean for FSDP 2, and a strategy for FSDP 1.
        _in_config("sharding", "fsdp_config.fsdp_reshard_after_forward", TURN_OFF),
        _in_config("sharding", "fsdp_config.fsdp_reshard_after_forward", _STRATEGIES),
        _in_config("overlap", "fsdp_config.fsdp_backward_prefetch", ("NO_PREFETCH", "BACKWARD_PRE")),
        _in_config("offload", "deepspeed_config.offload_optimizer_device", ("cpu", "none")),
        _in_config("offload", "deepspeed_config.offload_param_device", ("cpu", "none")),
        _in_config("sharding", "deepspeed_config.zero_stage", ("3", "2", "1")),
    ),
)
