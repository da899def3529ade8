"""What one run did, by the clock. Stored with its trial."""

from dataclasses import dataclass

NOTABLE_SLOWDOWN = 0.05
LINES = "lines"  # in place of a source: a printed speed's own lines, where no counter tells the time


@dataclass(frozen=True)
class Timing:
    """One source's account of a run. A step is whatever that source counts."""

    steps: float  # done, when the run was last heard of
    total_steps: float | None = None  # of a whole run
    epoch_steps: float | None = None  # of one pass over the data, where the log prints that
    step_seconds: float | None = None  # after warm-up; None if its lines came too few or too fast to tell
    step_samples: float | None = None
    sample_tokens: float | None = None  # real ones, without padding
    lead_seconds: float = 0.0  # what a run takes besides its steps: start-up, warm-up and compiling
    compile_seconds: float = 0.0  # of those: what compiling again takes in a whole run
    error: float | None = None  # relative standard error of `step_seconds`
    counter: str = ""  # which of the log's counters it is: its form, and its number among those of that form
    stride: float = 0.0  # the steps from one of its lines to the next
    is_training: bool = True
    printed_rate: tuple[str, float] | None = None  # the log's samples or tokens a second, with their name

    @property
    def form(self) -> str:
        return self.counter.split(" ")[0]

    @property
    def length(self) -> float | None:
        """How many steps a fixed amount of work takes. Runs with smaller steps have more of them."""
        return self.epoch_steps or self.total_steps


@dataclass(frozen=True)
class Lasting:
    """What a long or a whole run showed beyond its window."""

    slowdown: float  # the job's training time, over what the window alone would make it
    seconds: float  # that were seen from the window's start on
    stall_step: float | None = None  # by which its longest kind of stall had come
    is_settled: bool = True  # False if it was still slowing down, or a stall had come only once
    brought_forward: bool = False
    is_enough: bool = True  # False if a limit ended it before it had gone as far as it should
