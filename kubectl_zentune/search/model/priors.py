"""What a knob with a known meaning is expected to do, before any trial.

All figures are natural logarithms, for each unit of a role's amount: the logarithm of a size, or the level of
a switch. They are rough on purpose. Each has a wide deviation, and the trials overrule it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from kubectl_zentune.frameworks.meanings import Role


class Effect(NamedTuple):
    time: float = 0.0
    time_deviation: float = 0.0
    weights: float = 0.0  # the memory of weights, gradients and the optimizer's state
    activations: float = 0.0


EFFECTS: Mapping[Role, Effect] = {
    "batch": Effect(activations=1.0),
    "tensor": Effect(weights=-0.85, activations=-0.8),
    "pipeline": Effect(weights=-0.7, activations=-0.15),  # the first stage holds a pass for each stage
    "context": Effect(weights=-0.1, activations=-0.9),
    "expert": Effect(weights=-0.6),
    "sequence": Effect(-0.02, 0.04, activations=-0.4),
    "checkpointing": Effect(0.22, 0.08, activations=-1.8),
    "offload": Effect(0.3, 0.2, weights=-0.8, activations=-0.3),
    "sharding": Effect(0.04, 0.1, weights=-1.4),
    "attention": Effect(-0.25, 0.12, activations=-0.7),
    "precision": Effect(-0.45, 0.25, weights=-0.1, activations=-0.6),
    "compile": Effect(-0.12, 0.1, activations=-0.1),
    "kernels": Effect(-0.07, 0.07, activations=-0.1),
    "overlap": Effect(-0.04, 0.05),
}


class Overhead(NamedTuple):
    """A time that is added to the computing, and grows as a product of powers of the sizes."""

    level: float  # against the computing, where every size is at its least
    powers: Mapping[Role, float]


SPLITS: tuple[Role, ...] = ("tensor", "pipeline", "context", "expert")
# Of a model that is split over GPUs.
OVERHEADS = (
    Overhead(-2.0, {"batch": -1.0, "tensor": 0.95, "context": 0.8, "pipeline": 0.3}),  # too small a pass
    Overhead(-3.4, {"tensor": 1.2}),  # traffic within each layer
    Overhead(-3.4, {"context": 1.1}),
    Overhead(-3.4, {"expert": 0.8}),
    Overhead(-2.4, {"pipeline": 1.0}),  # traffic between stages, and their imbalance
    Overhead(-3.7, {"batch": 1.0, "tensor": -0.7, "pipeline": 0.7}),  # the bubble, with few passes an update
    Overhead(-2.8, {"tensor": -0.7, "pipeline": -0.7, "expert": -0.7}),  # gradients between the copies
)
