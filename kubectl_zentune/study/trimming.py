"""Takes out of a winner each change that does not earn its place, since noise alone picks some.

The winner runs with one change taken back. If it is as good that way, the change stays out. No run is needed
where the budgets show what it saved, or two others differ in just that change, nor for the last one left.
"""

import math
from itertools import combinations
from statistics import fmean

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import BLAMELESS, CUT_OFF, TrialRecord
from kubectl_zentune.study.levers.credit import changed_in, has_earned
from kubectl_zentune.study.runs import Runs

NOISE = 0.05  # the winner was picked for its luck too, so a run that trails it by less is as good
SHARE_OF_LEAD = 1 / 3  # but no more of its lead than this is given up


def most_trims(runs: Runs, best: TrialRecord) -> int:
    """The runs that trimming it may take."""
    plan, reference = runs.plan, runs.reference
    if not (plan.confirm and runs.is_ratio and reference and reference.is_unchanged_job) or plan.open_ended:
        return 0
    changes = changed_in(runs, best)
    return sum(not has_earned(runs, best, each) for each in changes) if len(changes) > 1 else 0


def trimmed(runs: Runs, best: TrialRecord) -> tuple[TrialRecord, Params | None]:
    """The run with the fewest changes that is as good as `best`, and the settings to try next, if any."""
    plan, reference = runs.plan, runs.reference
    if not (reference and most_trims(runs, best)):
        return best, None
    allowed = min(NOISE, SHARE_OF_LEAD * (runs.loss(reference) - runs.loss(best)))
    ran = [run for run in runs.trials if run is reference or (run.is_candidate and run.reason not in CUT_OFF)]
    current, changes = best, changed_in(runs, best)
    # Presets list the knob that promises most first, so the last is the likeliest to go.
    for lever in reversed(changes.copy()):
        names = {knob.name for knob in lever.knobs}
        # A knob that is left out stays as the job has it.
        point = {name: value for name, value in current.params.items() if name not in names}
        if len(changes) == 1 or has_earned(runs, current, lever) or not _may_take_back(plan, point, names):
            continue
        same = [run for run in ran if plan.present | run.params == plan.present | point]
        if not same and not _is_shown_to_matter(runs, ran, best.params, names):
            return current, point
        for run in (each for each in same[-1:] if each.reason not in BLAMELESS and runs.counted([each])):
            errors = math.hypot(run.measured.error or 0.0, best.measured.error or 0.0)
            # A change that stays in vain costs little, and one dropped by mistake slows every run.
            slack = max(allowed, min(errors, 2 * allowed))
            if runs.loss(run) - _level(runs, best, names, 2 * allowed) <= slack:
                current = run
                changes.remove(lever)
    return current, None


def _level(runs: Runs, best: TrialRecord, names: set[str], near: float) -> float:
    """Its loss with less of its luck: the mean with trials about as good that differ only in these knobs."""
    others = {pair for pair in best.params.items() if pair[0] not in names}
    alike = (runs.loss(run) for run in runs.counted(runs.having("search")) if others <= run.params.items())
    return fmean([loss for loss in alike if abs(loss - runs.loss(best)) <= near] or [runs.loss(best)])


def _may_take_back(plan: Plan, point: Params, names: set[str]) -> bool:
    """A cut in a study of cost earns its place by its price, which is exact."""
    if plan.cheapest and any(KNOB_KINDS[knob.kind].changes_spec for knob in plan.knobs if knob.name in names):
        return False
    values = plan.present | point
    known = (each for each in map(Constraint, plan.constraints) if each.names & set(map(identifier, point)))
    return all(each.holds(values) for each in known)


def _is_shown_to_matter(runs: Runs, ran: list[TrialRecord], params: Params, names: set[str]) -> bool:
    """Whether a run with this change clearly beat one that differs only in lacking it."""
    present = runs.plan.present
    valued = (run for run in ran if run.ranked_value and not runs.other_hardware(run))
    change = {name: params[name] for name in names}
    for pair in combinations(sorted(valued, key=runs.loss), 2):
        better, worse = (present | run.params for run in pair)
        lacks_it = all(worse.get(name) == present.get(name) for name in names)
        if lacks_it and better == worse | change and runs.loss(pair[1]) - runs.loss(pair[0]) > 2 * NOISE:
            return True
    return False
