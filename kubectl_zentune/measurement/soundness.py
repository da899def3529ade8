"""Whether a fast run did the job's work: one that diverged or quit early must never win on speed."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from kubectl_zentune.measurement.measurements import Measurements
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.result import TrialRecord

_LOSS = re.compile(r"loss(?![ _-]?scal)", re.IGNORECASE)
_NOT_FINITE_LOOKS = 3  # in a row, by the probe; under loss scaling a single one is usual
_SAME_LENGTH = 0.9  # a last log line may come a little before the last step


def note_progress(record: TrialRecord, measurements: Measurements) -> None:
    """Fill in how far the run got, and whether its loss was lost."""
    record.last_step, record.diverged = (
        measurements.last_step,
        measurements.values().get("not_finite", 0) >= _NOT_FINITE_LOOKS,
    )
    for latest in measurements.latest.values():
        # An empty validation set gives one NaN loss beside a sound one.
        losses = [value for name, value in latest.items() if _LOSS.search(name)]
        if losses and not any(map(math.isfinite, losses)):
            record.diverged = True


def unsound(
    record: TrialRecord, history: Sequence[TrialRecord], objective: Objective, *, length_may_vary: bool
) -> Failure | None:
    if record.is_unchanged_job:
        return None
    unchanged = _first_unchanged(history)
    if record.diverged and not (unchanged and unchanged.diverged):
        return Failure("not-finite", "Its loss became NaN or infinite, so its speed does not count.")
    # A program that prints its run time has reached its own end; `duration` cannot tell.
    if objective.is_duration and not length_may_vary and unchanged and unchanged.last_step:
        reached = record.last_step or 0
        if reached < _SAME_LENGTH * unchanged.last_step:
            return Failure(
                "crashed",
                f"It ended at step {reached}, but the unchanged job ran to step {unchanged.last_step}. "
                "If the knobs change the number of steps, measure a printed speed or run time instead.",
            )
    return None


def took_as_many_steps(history: Sequence[TrialRecord], winner: TrialRecord) -> bool:
    unchanged = _first_unchanged(history)
    return bool(unchanged and winner.last_step and winner.last_step == unchanged.last_step)


def _first_unchanged(history: Sequence[TrialRecord]) -> TrialRecord | None:
    return next((trial for trial in history if trial.is_unchanged_job and trial.state == "complete"), None)
