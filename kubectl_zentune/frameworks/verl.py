"""verl, which Hydra configures. Its defaults are in the package, so its keys can always be overridden."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_zentune.frameworks.base import Framework, as_pair, runs
from kubectl_zentune.frameworks.settings.base import Offer
from kubectl_zentune.frameworks.settings.batch import sizes_near
from kubectl_zentune.frameworks.settings.ladder import TURN_OFF, TURN_ON, Ladder, has_liger
from kubectl_zentune.frameworks.traits import JobTraits

_ROOT = "actor_rollout_ref."
_REASON = "Larger passes use the GPU better. The mini-batch is given, so each update has the same samples."


@dataclass(frozen=True)
class _MicroBatch:
    key: str

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        micro, mini = traits.find(_ROOT + self.key), traits.number(_ROOT + "actor.ppo_mini_batch_size")
        per_node, nodes = traits.number("trainer.n_gpus_per_node"), traits.number("trainer.nnodes")
        if not (micro and micro.number and mini and per_node and nodes):
            return
        share, rest = divmod(mini * (traits.number(_ROOT + "rollout.n") or 1), per_node * nodes)
        if rest or share % micro.number or traits.is_on(_ROOT + "actor.use_dynamic_bsz"):
            return
        sizes = sizes_near(traits, micro.number, share)
        if len(sizes) > 1:
            yield Offer("batch", {micro: sizes}, _REASON, spends_memory=True)


def _keeps_activations(traits: JobTraits) -> bool:
    return not traits.is_on(_ROOT + "model.enable_activation_offload")


VERL = Framework(
    "verl",
    runs(r"\bverl[./]trainer[./]|\bactor_rollout_ref\."),
    as_pair,
    (
        _MicroBatch("actor.ppo_micro_batch_size_per_gpu"),
        _MicroBatch("rollout.log_prob_micro_batch_size_per_gpu"),
        _MicroBatch("ref.log_prob_micro_batch_size_per_gpu"),
        Ladder(
            "checkpointing",
            _ROOT + "model.enable_gradient_checkpointing",
            TURN_OFF,
            "true",
            _keeps_activations,
        ),
        Ladder("offload", _ROOT + "actor.fsdp_config.param_offload", TURN_OFF),
        Ladder("offload", _ROOT + "actor.fsdp_config.optimizer_offload", TURN_OFF),
        Ladder("kernels", _ROOT + "model.use_remove_padding", TURN_ON),
        Ladder("kernels", _ROOT + "model.use_liger", TURN_ON, when=has_liger),
        Ladder("compile", _ROOT + "rollout.enforce_eager", TURN_OFF),
    ),
    paths=dict.fromkeys(
        ("trainer.default_local_dir", "trainer.rollout_data_dir", "trainer.validation_data_dir"), "output"
    ),
)
