"""A run's time, by what a knob can act on."""

from functools import cached_property

from kubectl_zentune.measurement.findings import findings_in
from kubectl_zentune.model.budget import NOTABLE, Budget
from kubectl_zentune.model.profile import NOTABLE_THROTTLING
from kubectl_zentune.model.trial import TrialRecord

ALL_BUSY = 0.85  # of the CPU limit; the rest is lost to the scheduler's periods
# No budget tells what these can gain, short of the whole step.
IN_THE_STEP = ("passes", "recomputing", "cpu-limit")


class Costs:
    def __init__(self, run: TrialRecord) -> None:
        self.run = run
        self.budget = run.measured.budget or Budget({})
        self.limit = run.order.cpu_limit
        self.cores = run.measured.gauges.get("cpu_cores")  # that it used
        self.is_throttled = run.measured.gauges.get("cpu_throttled", 0.0) >= NOTABLE_THROTTLING
        self.is_all_busy = bool(self.limit and self.cores and self.cores >= ALL_BUSY * self.limit)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Of the whole run. `passes` is forward and backward, without their padding and recomputing."""
        budget = self.budget
        found = {each.cause: each.share for each in findings_in(budget)}
        shares = {label: budget.share(label) for label in (*budget.time, "garbage-collection")}
        starts = sum(share for spot, share in budget.spots if spot.call == "epoch-start")
        recomputing = shares["forward"] if budget.counts.get("recomputes") else 0.0
        return shares | {
            "epoch-start": starts,
            "padding": found.get("padding", 0.0),
            "debugging": max(found["debugging"], NOTABLE) if "debugging" in found else 0.0,
            "cpu-limit": self.run.measured.gauges.get("cpu_throttled", 0.0) * budget.training,
            "recomputing": recomputing,
            "passes": budget.share("forward", "backward") - recomputing - found.get("padding", 0.0),
        }

    @property
    def idle(self) -> float:
        """The share of the passes in which the device has no work, because they are too small."""
        busy = [rank.busy for rank in self.budget.ranks if rank.busy is not None]
        passes = self.budget.share("forward", "backward") / self.budget.training
        return 1 - max(busy) / passes if busy and passes else 0.0

    def bound(self, cost: str) -> float:
        """The most that a knob which acts on `cost` can take off the run."""
        if cost in IN_THE_STEP:
            return self.budget.training - self.budget.share("input", "evaluation", "checkpoint")
        return self.shares[cost]
