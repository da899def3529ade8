"""A stored study, boiled down to what a later one can use."""

import math
from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.storage.record import EarlierStudy, Rival, StudyRecord
from kubectl_zentune.study import phases
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.guide import Run, advise, run_at, runs_of, unit_of
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.shared_faults import shared_fault
from kubectl_zentune.study.verdict import verdict_so_far

CLEARLY_BEHIND = 0.05  # a nearer rival could take the winner's place by luck alone


def lesson_of(name: str, facts: StudyRecord, history: Sequence[TrialRecord]) -> EarlierStudy | None:
    """None if it has compared nothing."""
    runs = Ranking(facts.plan, history)
    plan, reference, searched = facts.plan, runs.reference, phases.searched(history)
    if plan.objective is None or reference is None or not searched:
        return None
    params = (facts.verdict or verdict_so_far(runs)).params
    # A later search needs a value for each knob, so it gets the winner as it was before it was trimmed.
    origins = (runs.origin_of(run).params for run in history if run.is_candidate and run.params == params)
    winner = next(origins, params) or plan.present
    held = advise(facts, runs).holds
    if held and fitting.point_in(plan, held, held.winner) == winner:
        # So each night is held against the full search, and a slow drift adds up until it shows.
        return replace(held, name=name, created_at=facts.created_at, is_named=False)
    is_finished = facts.verdict is not None and not shared_fault(plan, history, name, worked=True)
    rivals = rivals_of(plan, winner, runs_of(runs))
    return EarlierStudy(
        name, facts.created_at, plan, winner, is_finished, rivals, searched, reference.measured.machine
    )


def rivals_of(plan: Plan, winner: Params, runs: Sequence[Run]) -> tuple[Rival, ...]:
    """The trial likeliest to overtake the winner if the job changes, and the unchanged job."""
    own = run_at(winner, runs)
    if own is None or own.loss is None:
        return ()
    best = own.loss

    def lead_over(run: Run) -> float:
        return math.inf if run.loss is None else run.loss - best

    others = [run for run in runs if run.params not in (winner, plan.present)]
    ranked = sorted((run for run in others if run.loss is not None), key=lead_over)
    margin = CLEARLY_BEHIND * unit_of(plan, map(lead_over, ranked))
    behind = [run for run in ranked if lead_over(run) >= margin] or ranked[-1:]
    beyond = [run for run in behind if _lies_beyond(run.params, winner, plan.present)]
    # A guard that no longer binds would leave every lead as it was, so its nearest miss comes first.
    misses = sorted((run for run in others if run.guard_excess), key=lambda run: run.guard_excess or 0.0)
    chosen = [*(misses or beyond or behind)[:1], run_at(plan.present, runs)]
    return tuple(
        Rival(run.params, None if run.loss is None else lead_over(run))
        for run in chosen
        if run and run is not own
    )


def _lies_beyond(point: Params, winner: Params, present: Params) -> bool:
    """Whether it takes a knob past the winner's value. The unchanged job watches the other side."""
    for name, value in point.items():
        own, best = present.get(name, ""), winner.get(name, "")
        if isinstance(value, str) or isinstance(own, str) or isinstance(best, str):
            continue
        if own < best < value or value < best < own:
            return True
    return False
