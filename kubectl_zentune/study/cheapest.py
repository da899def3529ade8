"""What a study of cost adds to the loop: a run that finds the job's peak of memory, and an early end."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from kubectl_zentune.knobs.roles import having, role_of
from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.model.result import CUT_OFF, TrialRecord, reference_of
from kubectl_zentune.model.space import Choices
from kubectl_zentune.model.work import LongRun
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.planning.presets.resources import may_cut_memory
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.confirmation import long_run
from kubectl_zentune.study.confirmation.candidates import for_search
from kubectl_zentune.study.confirmation.comparison import LEAST_GAIN, Comparison

History = Sequence[TrialRecord]


def memory_run(facts: StudyRecord, history: History) -> LongRun | None:
    """How far the unchanged job is to run again before presets pick its memory. None if it need not.

    A job needs the most at an evaluation or a checkpoint, and the baseline ends long before either.
    """
    plan, baseline = facts.plan, reference_of(history)
    if not (plan.cheapest and plan.presets and baseline and baseline.cut_short and baseline.peak_memory):
        return None
    if any(run.role != "baseline" or (run.is_memory_run and run.reason not in CUT_OFF) for run in history):
        return None
    job = patched_clone(facts.source.workload(), plan.patches)
    if not may_cut_memory(job, plan.cheapest, baseline.peak_memory):
        return None
    left = (plan.budget or math.inf) - sum(run.seconds for run in history)
    # The winner will have to go as far, so half of the budget is kept for that and the search.
    return long_run.to_checkpoint(Comparison(plan, history, baseline), facts.inspection, left / 2)


def is_cheapest_found(facts: StudyRecord, history: History) -> bool:
    """Whether presets vary only cpu and memory, and no point that is left could cost less than the best.

    Less of either never makes a job faster, so a point costs at least its price.
    """
    plan, baseline = facts.plan, reference_of(history)
    if not (plan.cheapest and plan.presets and plan.objective and baseline and baseline.value):
        return False
    if plan.n_trials is not None or any(
        each.space.size != 1 and role_of(each) != "resources" for each in plan.knobs
    ):
        return False
    searched = [run for run in for_search(plan, history) if run.role == "search"]
    costs = [plan.objective.loss(math.log(run.value / baseline.value)) for run in searched if run.value]
    if not costs:
        return False
    to_beat = math.exp(min(costs)) / (1 + LEAST_GAIN)
    job = patched_clone(facts.source.workload(), plan.patches)
    knobs = having(plan.knobs, "resources")
    tried = {tuple(run.params.get(knob.name) for knob in knobs) for run in searched}
    spaces = [knob.space.values for knob in knobs if isinstance(knob.space, Choices)]
    for values in set(itertools.product(*spaces)) - tried:
        point = {knob.name: value for knob, value in zip(knobs, values, strict=True)}
        requested = requested_by(job.with_settings(settings_for(knobs, point), plan.program))
        if relative_price(plan.cheapest, requested) < to_beat:
            return False
    return True
