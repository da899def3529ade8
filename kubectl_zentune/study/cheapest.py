"""What a study of cost adds to the loop: a run that finds the job's peak of memory, and an early end."""

import itertools
import math

from kubectl_zentune.knobs.roles import having
from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.knob import Choices, settings_for
from kubectl_zentune.model.trial import CUT_OFF, Order
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.resources import may_cut_memory
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study import goals
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.significance import LEAST_GAIN


def memory_run(facts: StudyRecord, runs: Ranking) -> Order | None:
    """The unchanged job again, before presets pick its memory. None if that is not needed.

    A job needs the most at an evaluation or a checkpoint, and the baseline ends long before either.
    """
    plan, measured = runs.plan, runs.reference and runs.reference.measured
    if not (plan.cheapest and plan.presets and measured and measured.cut_short and measured.peak_memory):
        return None
    if not all(run.is_first_baseline or run.reason in CUT_OFF for run in runs.trials):
        return None
    job = patched_clone(facts.source.workload(), plan.patches)
    goal = goals.to_checkpoint(runs, facts.inspection)
    if not (goal and may_cut_memory(job, plan.cheapest, measured.peak_memory)):
        return None
    return Order("baseline", goal=goal)


def is_cheapest_found(facts: StudyRecord, runs: Ranking) -> bool:
    """Whether presets vary only cpu and memory, and no point that is left could cost less than the best.

    Less of either never makes a job faster, so a point costs at least its price.
    """
    plan, best = runs.plan, runs.best
    if not (plan.cheapest and plan.presets and runs.reference and best and best.role == "search"):
        return False
    knobs = having(plan.knobs, "resources")
    if plan.n_trials is not None or any(knob.space.size != 1 and knob not in knobs for knob in plan.knobs):
        return False
    to_beat = math.exp(runs.loss(best) - runs.loss(runs.reference)) / (1 + LEAST_GAIN)
    job = patched_clone(facts.source.workload(), plan.patches)
    tried = {tuple(run.params.get(knob.name) for knob in knobs) for run, _ in runs.standings}
    spaces = [knob.space.values for knob in knobs if isinstance(knob.space, Choices)]
    for values in set(itertools.product(*spaces)) - tried:
        point = {knob.name: value for knob, value in zip(knobs, values, strict=True)}
        requested = requested_by(job.with_settings(settings_for(knobs, point), plan.program))
        if relative_price(plan.cheapest, requested) < to_beat:
            return False
    return True
