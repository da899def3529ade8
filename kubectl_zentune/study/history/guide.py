"""What the earlier studies say to a search, given its runs. It keeps no state, so a resume agrees."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage.record import EarlierStudy, StudyRecord
from kubectl_zentune.study.guards.rulings import checks_of
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.ranking import Ranking

# A lead may change by this much, and by this share of its size, and still be the same. It rests on four
# runs, so with 2% of noise in each, the first figure is 2.5 standard deviations.
LEAST_CHANGE = 0.1
RELATIVE_CHANGE = 0.2


@dataclass(frozen=True)
class Run:
    params: Params
    loss: float | None  # for a speed, the logarithm of time; None if it failed, broke a guard or fell
    is_running: bool = False
    is_bound: bool = False  # it was stopped as slower, so its loss is at least this
    guard_excess: float | None = None  # where it broke a guard, by how much


@dataclass(frozen=True)
class Advice:
    """With no field set, the search goes on by itself."""

    point: Params | None = None  # to run now; it may lack knobs that the earlier study did not have
    waits: bool = False  # for the winner or the rival to end
    holds: EarlierStudy | None = None  # the study whose winner still leads, so that the search may end
    finding: str = ""  # for people


def advise(facts: StudyRecord, runs: Ranking) -> Advice:
    if not facts.earlier:
        return Advice()
    machine = runs.reference.measured.machine if runs.reference else {}
    return advice_from(facts.plan, facts.earlier, runs_of(runs), machine)


def runs_of(runs: Ranking) -> list[Run]:
    return [
        Run(
            runs.plan.present if trial.role == "baseline" else trial.params,
            None if trial.state == "failed" else loss,
            trial.state == "running",
            trial.measured.value is None,
            max((each.excess for each in checks_of(runs, trial)), default=None)
            if trial.reason == "guard"
            else None,
        )
        for trial, loss in runs.standings
    ]


def advice_from(
    plan: Plan, studies: Sequence[EarlierStudy], runs: Sequence[Run], machine: dict[str, str]
) -> Advice:
    is_first = all(plan.baseline and run.params == plan.present for run in runs)
    if is_first and plan.default_params and not studies[0].is_named:
        return Advice(plan.default_params)
    for study in studies:
        if not fitting.why_not_enough(study, plan, machine):
            return _check(plan, study, runs)
    study = studies[0]
    guess = fitting.first_guess(plan, study) if is_first else None
    why = fitting.why_not_enough(study, plan, machine)
    return Advice(guess or None, finding=f"The search goes on past the result of {study.name}, since {why}.")


def _check(plan: Plan, study: EarlierStudy, runs: Sequence[Run]) -> Advice:
    winner = fitting.point_to_run(plan, study, study.winner)
    rivals = [(fitting.point_to_run(plan, study, rival.params), rival.lead) for rival in study.rivals]
    own, unit = run_at(winner, runs), unit_of(plan, (lead for _, lead in rivals))
    if own and not all(_leads_as_before(own, run_at(point, runs), lead, unit) for point, lead in rivals):
        return Advice(finding=f"The job no longer runs as it did in {study.name}, so the search goes on.")
    for point in (winner, *(point for point, _ in rivals)):
        if point is not None and all(run.params != point for run in runs):
            return Advice(point)
    if any(run.is_running for run in runs):
        return Advice(waits=True)
    return Advice(holds=study, finding=f"The result of {study.name} holds, so the search ends here.")


def _leads_as_before(winner: Run, rival: Run | None, lead: float | None, unit: float) -> bool:
    """To lead at all is too little: a job that has changed throughout often keeps two points in order."""
    if winner.loss is None or winner.is_bound:
        return False
    if rival is None:
        return True
    if lead is None or rival.loss is None:
        return lead is None and rival.loss is None
    change, allowed = rival.loss - winner.loss - lead, LEAST_CHANGE * unit + RELATIVE_CHANGE * abs(lead)
    return change <= allowed and (rival.is_bound or change >= -allowed)


def run_at(point: Params | None, runs: Sequence[Run]) -> Run | None:
    """Of those that have ended there, the first with a value."""
    ended = [run for run in runs if run.params == point and not run.is_running]
    return min(ended, key=lambda run: run.loss is None, default=None)


def unit_of(plan: Plan, leads: Iterable[float | None]) -> float:
    """What a lead of 1 is. A metric that is no speed has no natural unit, so its largest lead serves."""
    if plan.objective and plan.objective.is_speed:
        return 1.0
    return max((abs(lead) for lead in leads if lead), default=0.0)
