"""What one update of the weights is made of, so that it can stay the same on fewer devices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from kubectl_zentune.frameworks.traits import JobTraits, Place


@dataclass(frozen=True)
class Update:
    """With no `size`, the program is given its global batch and shares that out itself."""

    size: Place | None = None  # the samples of one process in one pass
    steps: Place | None = None  # the passes that are accumulated
    adds_passes: bool = False  # the program accumulates as many as its global batch needs
    loss_depends: bool = False  # on which samples share a pass
    split: int = 1  # the processes that hold one copy of the model

    @property
    def accumulates(self) -> bool:
        """Whether fewer processes can keep the size of a pass."""
        return self.adds_passes or self.steps is not None


@runtime_checkable
class MakesUpdates(Protocol):
    """A speed setting that knows the job's batch."""

    def update(self, traits: JobTraits) -> Update | None:
        """None where the batch is not known, or must not change."""


def update_of(size: Place, steps: Place | None, *, loss_depends: bool = False) -> Update | None:
    """For a batch that is given for each process. An accumulation that was not seen is left alone."""
    if not size.number:
        return None
    return Update(size, steps if steps and steps.number else None, loss_depends=loss_depends)
