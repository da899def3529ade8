"""What a run says about the whole job: its start-up, plus the baseline's work at the run's pace."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.result import TrialRecord, reference_of


class WholeJob:
    def __init__(self, objective: Objective, history: Sequence[TrialRecord]) -> None:
        self._objective = objective
        self.reference = reference_of(history)
        self.training_seconds = self._training_seconds(history) if objective.is_steady_speed else None

    def _training_seconds(self, history: Sequence[TrialRecord]) -> float | None:
        """Of the unchanged job, at the reference's pace. None where the job's length is not known."""
        if not (self.reference and self.reference.value):
            return None
        for source, base in self.reference.timings.items():
            runs = [each for each in history if each.value is not None and source in each.timings]
            # The run that went furthest knows best: a total may turn out to be only an epoch's.
            furthest = max(runs, key=lambda each: each.timings[source].steps * (each.step_size or 1.0))
            total = furthest.timings[source].total_steps
            if total and base.step_seconds:
                return (base.total_steps or total * (furthest.step_size or 1.0)) * base.step_seconds
        return None

    def seconds(self, value: float, lead_seconds: float, slowdown: float = 1.0) -> float | None:
        if self.training_seconds is None or value <= 0:
            return None
        assert self.reference and self.reference.value
        ratio = (
            self.reference.value / value if self._objective.kind == "rate" else value / self.reference.value
        )
        training = self.training_seconds * ratio * slowdown
        return max(lead_seconds, -training / 2) + training

    def lead_of(self, record: TrialRecord) -> float:
        """A run that no clock timed is taken to start as the reference did."""
        timing = record.timing or (self.reference and self.reference.timing)
        return timing.lead_seconds if timing else 0.0

    def with_startup(self, value: float, lead_seconds: float) -> float:
        """The value at which the reference, with its own start-up, would gain as much over the whole job."""
        seconds = self.seconds(value, lead_seconds)
        if seconds is None:
            return value
        assert self.reference and self.reference.value
        gain = (self.seconds(self.reference.value, self.lead_of(self.reference)) or seconds) / seconds
        return self.reference.value * gain if self._objective.kind == "rate" else self.reference.value / gain
