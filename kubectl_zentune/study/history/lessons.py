"""A stored study, boiled down to what a later one can use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.model.result import TrialRecord, reference_of
from kubectl_zentune.storage.earlier import EarlierStudy
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study import phases
from kubectl_zentune.study.confirmation.candidates import for_search
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.guide import Guide
from kubectl_zentune.study.history.points import key_of, loss_of, merged, points_in
from kubectl_zentune.study.shared_faults import shared_fault

MOST_POINTS = 200  # the best are kept; with more, the search would be slow to suggest


def lesson_of(name: str, facts: StudyRecord, history: Sequence[TrialRecord]) -> EarlierStudy | None:
    """None if it has compared nothing. It includes what that study had from earlier ones and bore out."""
    plan, reference = facts.plan, reference_of(history)
    if plan.objective is None or reference is None or not phases.searched(history):
        return None
    seen = for_search(plan, history)
    points = points_in(plan, seen)
    verdict = facts.verdict or phases.verdict_so_far(plan, history)
    winner = verdict.params or plan.present
    if facts.earlier:
        guide = Guide(plan, facts.earlier, seen)
        is_same_winner = fitting.point_in(plan, guide.study, guide.study.winner) == winner
        if guide.is_borne_out and is_same_winner and guide.finding != "guides":
            # So each night is held against the full search, and a slow drift adds up until it shows.
            return replace(guide.study, name=name, created_at=facts.created_at, is_named=False, may_stop=True)
        if guide.is_borne_out:
            points = merged(points, guide.points())
    kept = sorted(points.values(), key=lambda point: (key_of(point.params) != key_of(winner), loss_of(point)))
    is_finished = facts.verdict is not None and not shared_fault(plan, history, name, worked=True)
    return EarlierStudy(
        name, facts.created_at, plan, tuple(kept[:MOST_POINTS]), winner, is_finished, reference.machine
    )
