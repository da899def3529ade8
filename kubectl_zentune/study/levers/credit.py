"""Whether the budgets of two runs show that a change earned its place, with no run to take it back."""

import math

from kubectl_zentune.model.budget import NOTABLE
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.study.levers.costs import Costs
from kubectl_zentune.study.levers.rungs import Lever, levers_of
from kubectl_zentune.study.runs import Runs

CLEAR_FALL = 0.25  # of a cost; the node's drift and the sampler's noise move it by less
_SLOW_ALL_PASSES = ("passes", "cpu-limit", "debugging")


def levers_in(runs: Runs) -> list[Lever]:
    return levers_of(runs.plan.knobs, runs.plan.constraints, are_presets=runs.plan.presets is not None)


def changed_in(runs: Runs, run: TrialRecord) -> list[Lever]:
    present = runs.plan.present
    return [lever for lever in levers_in(runs) if lever.differs(present | run.params, present)]


def has_fallen(runs: Runs, cost: str, before: TrialRecord, after: TrialRecord) -> bool:
    """Whether it takes clearly less of the job's time, and the loop does not just wait that much longer."""
    if not (before.measured.budget and after.measured.budget):
        return False
    old, new, ratio = Costs(before), Costs(after), math.exp(runs.loss(before) - runs.loss(after))
    saved = ratio * old.shares[cost] - new.shares[cost]
    waits = 0.0 if cost in ("input", "epoch-start") else new.shares["input"] - ratio * old.shares["input"]
    return saved - max(waits, 0.0) >= max(NOTABLE, CLEAR_FALL * ratio * old.shares[cost])


def has_earned(runs: Runs, run: TrialRecord, lever: Lever) -> bool:
    """Its cost has fallen, and no other change of the run could have done that."""
    assert runs.reference
    others = {each.cost for each in changed_in(runs, run) if each is not lever}
    if lever.cost in others or (lever.cost == "passes" and others.intersection(_SLOW_ALL_PASSES)):
        return False
    if lever.cost == "passes" and not lever.settings:
        return False  # nothing is known of what it acts on
    if lever.role == "workers" and Costs(run).is_all_busy and Costs(runs.reference).is_all_busy:
        return False  # the work has only moved to other processes
    return has_fallen(runs, lever.cost, runs.reference, run)


def has_changed_shape(before: TrialRecord, after: TrialRecord) -> bool:
    """A busy neighbour slows all of a step alike, and a fix does not."""
    if not (before.measured.budget and after.measured.budget):
        return False
    old, new = Costs(before), Costs(after)
    return any(
        share / old.budget.training - new.shares[cost] / new.budget.training > 2 * NOTABLE
        for cost, share in old.shares.items()
        if cost != "startup"
    )
