"""The next confirmation run, as a trial that is ready to start."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.study.confirmation import long_run
from kubectl_zentune.study.confirmation.comparison import Comparison
from kubectl_zentune.study.confirmation.verdict import next_confirmation


def next_run(
    plan: Plan, history: Sequence[TrialRecord], winner: TrialRecord, inspection: Inspection | None
) -> TrialRecord | None:
    """It has no number yet. The winner's first run is the long one, so that a false one falls cheaply."""
    left = (plan.budget or math.inf) - sum(record.seconds for record in history)
    case = Comparison(plan, history, winner)
    order = long_run.for_winner(case, inspection, left) if long_run.needs_long_run(case) else None
    side = next_confirmation(plan, history, winner, may_run_long=order is not None)
    if side is None or winner.last_attempt_seconds > left:
        return None
    if side == "baseline":
        return TrialRecord(-1, "confirm", long_run=long_run.for_baseline(case, inspection, left))
    return TrialRecord(-1, "confirm", dict(winner.params), winner.number, long_run=order)
