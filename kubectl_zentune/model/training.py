"""What the probe shows of a run's training, so that two runs can be compared. Stored with its trial."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Updates:
    """One rank's first updates."""

    rank: int
    ranks: int
    sums: list[list[float | None]]  # by update: its gradient folded, then the sum of its squares
    rates: list[float]  # by update: the learning rate
    passes: int  # backward passes, in all of them
    types: list[str]  # that the sums were taken in
    has_chance: bool = False  # its steps drew random numbers, or overflowed
    first_passes: int = 0  # in the first update
    rows: tuple[list[float | None], ...] = ()  # as `sums`, for each of the first samples of the first pass

    @property
    def starts_short(self) -> bool:
        """Its first update has fewer passes than the others."""
        return 0 < self.first_passes * len(self.sums) < self.passes


@dataclass(frozen=True)
class Draws:
    """The training loader's first rows. Each tally has a digit for each row, which is 1 for a repeat."""

    num_workers: int
    persistent_workers: bool | None
    is_stream: bool
    seeded: str  # within an epoch, while the probe seeded each sample
    unseeded: str  # and after that
    again: str  # the rows of later epochs that the one before had too
    in_order: str  # and after the same neighbour
    is_shared_out: bool = False  # a worker's stream asked how many workers there are


@dataclass(frozen=True)
class SameTraining:
    """The winner against the unchanged job. None is what could not be compared."""

    samples: bool | None = None
    gradients: bool | None = None
    work: bool | None = None
