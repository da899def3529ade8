"""The report's part on where the time goes: the budget before and after, findings, hot lines and ranks."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from kubectl_zentune.model.budget import PHASES
from kubectl_zentune.results.profile import format_bytes, heading_of, shown_phases
from kubectl_zentune.results.result import StudyResult

HOT_LINES = 12
MOST_RANKS = 512  # and the straggler; more would make the page too large to mail


def time_spent(result: StudyResult) -> dict[str, Any] | None:
    """What `time_spent.html.j2` shows. None if the probe saw no training."""
    before = result.runs.reference and result.runs.reference.measured
    if not (before and before.budget and result.profile):
        return None
    params, projected = result.verdict.params, result.verdict.projected
    tuned = [run.measured for run in result.trials if params and run.params == params and run.is_ranked]
    bars = [("As it is", before.budget.time, projected.baseline_seconds if projected else None, 1.0)]
    for after in [each.budget for each in tuned if each.budget][-1:]:
        seconds = projected.best_seconds if projected else None
        bars.append(("Tuned", after.time, seconds, 1 / (result.verdict.speedup or 1.0)))
    lines: dict[tuple[str, str], float] = defaultdict(float)
    for spot, share in before.budget.spots:
        if spot.file:
            lines[f"{spot.file}:{spot.line}", spot.label] += share
    straggler = before.budget.straggler and before.budget.straggler[0]
    return {
        "bars": bars,
        "longest": max(length for *_, length in bars),
        "phases": [phase for phase in PHASES if any(phase in shown_phases(time) for _, time, *_ in bars)],
        "findings": [(heading_of(each), each) for each in result.profile.findings],
        "lines": sorted(lines.items(), key=lambda pair: -pair[1])[:HOT_LINES],
        "ranks": [each for each in before.budget.ranks if each.rank < MOST_RANKS or each.rank == straggler],
        "straggler": straggler,
        "shown": shown_phases,
        "format_bytes": format_bytes,
    }
