"""What one run did, by the clock. Stored with its trial."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """One source's account of a run. A step is whatever that source counts."""

    steps: float  # done, when the run was last heard of
    total_steps: float | None = None  # of a whole run
    epoch_steps: float | None = None  # of one pass over the data, where the log prints that
    step_seconds: float | None = None  # after warm-up; None if its lines came too few or too fast to tell
    step_samples: float | None = None
    lead_seconds: float = 0.0  # what a run takes besides its steps: start-up and warm-up
    error: float | None = None  # relative standard error of `step_seconds`
    counter: str = ""  # which of the log's counters it is: its form, and its number among those of that form

    @property
    def form(self) -> str:
        return self.counter.split(" ")[0]

    @property
    def length(self) -> float | None:
        """How many steps a fixed amount of work takes. Runs with smaller steps have more of them."""
        return self.epoch_steps or self.total_steps


@dataclass(frozen=True)
class KnobChanges:
    """What a trial's settings suggest about the size of its steps, where nothing measures it."""

    ratios: tuple[float, ...] = ()  # of each changed number to the job's own
    resizes: bool = False  # a knob of the batch, the sequence or the devices has changed
    size_ratio: float | None = None  # that knob's ratio, if it is the only one and its own value is known
