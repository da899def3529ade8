"""What a speed setting offers for one job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.plan import Allowance

# In the order of what they are known to gain.
Topic = Literal[
    "finding",  # the fix for a cause that the baseline has shown
    "batch", "checkpointing", "offload", "layout", "attention", "precision", "sharding", "compile", "kernels",
    "loader", "overlap", "threads", "minor",
    "devices", "resources",  # these save, and do not make a job faster
]  # fmt: skip
Test = Callable[[JobTraits], object]

NEGLIGIBLE = 0.01  # of the time; even if other knobs make the step several times faster
MAY_NOT_LOAD = "A checkpoint that was saved before the change may not load after it."


def always(_traits: JobTraits) -> bool:
    return True


def never(_traits: JobTraits) -> bool:
    return False


def on_gpu(traits: JobTraits) -> bool:
    return traits.has_gpu


def doublings(top: int) -> list[int]:
    return sorted({*(2**power for power in range(top.bit_length())), top})


@dataclass(frozen=True)
class Tie:
    """A constraint with `{0}`, `{1}`... for places. One that is not tuned stands for its present value."""

    template: str
    places: tuple[Place, ...]


@dataclass(frozen=True)
class Offer:
    """Places that are tuned together or not at all."""

    topic: Topic
    values: Mapping[Place, Sequence[int | str]]
    reason: str
    ties: tuple[Tie, ...] = ()
    spends_memory: bool = False  # of the device: its later values need more
    needs: Allowance | None = None  # None if it keeps the maths, apart from rounding
    changes_global_batch: bool = False
    caution: str = ""


class SpeedSetting(Protocol):
    def offers(self, traits: JobTraits) -> Iterable[Offer]:
        """Where two have a place in common, the first that is allowed is taken."""
