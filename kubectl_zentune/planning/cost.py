"""What a study may cost, what it did cost, and when that is earned back."""

import math
import statistics
from collections.abc import Sequence

from kubectl_zentune.capacity.amounts import pod_amounts, times, total
from kubectl_zentune.capacity.gpus import gpus_in
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.cost import Cheapest, Resources, relative_price
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.model.trial import Role, TrialRecord
from kubectl_zentune.model.units import counted, format_duration
from kubectl_zentune.workloads.base import Workload


def gpu_count(job: Workload) -> int:
    training = (each for each in job.pod_sets() if each.container)
    return sum(each.replicas * gpus_in(each.template, job.references) for each in training)


def requested_by(job: Workload) -> Resources:
    training = (each for each in job.pod_sets() if each.container)
    amounts = total(times(pod_amounts(each.pod, "requests"), each.replicas) for each in training)
    return Resources(gpu_count(job), amounts.get("cpu", 0) / 1000, amounts.get("memory", 0) / 2**30)


def most_gpus(job: Workload, plan: Plan) -> int:
    """The GPUs of the largest job that the study may run."""
    largest = job
    for knob in plan.knobs:
        if KNOB_KINDS[knob.kind].changes_spec:
            settings = ([Setting(knob.kind, knob.target, text)] for text in knob.space.sample_values)
            largest = max([largest.with_settings(one, plan.program) for one in settings], key=gpu_count)
    return max(gpu_count(job), gpu_count(largest))


def most_runs(plan: Plan) -> dict[Role, int]:
    """By role. With no baseline there is nothing to confirm against."""
    may_grow = plan.presets is not None and plan.baseline and not plan.presets.saw_baseline
    points = math.inf if may_grow else plan.points
    trims = len(plan.knobs) if len(plan.knobs) > 1 and not plan.open_ended else 0  # one for each change
    return {
        "baseline": int(plan.baseline) + int(bool(plan.cheapest and plan.presets)),  # to find its memory
        "search": int(min(plan.trial_limit, points)),
        "confirm": 2 * plan.confirm + trims if plan.baseline and plan.confirm else 0,
    }


def format_gpu_hours(gpu_seconds: float) -> str:
    hours = gpu_seconds / 3600
    return f"{hours:,.0f} GPU-hours" if hours >= 10 else f"{hours:.2g} GPU-hours"


def payback(verdict: Verdict, history: Sequence[TrialRecord], cheapest: Cheapest | None = None) -> str | None:
    """How much training earns back the study's run time: "3 runs", or "2h10m of training"."""
    if verdict.name == "improved" and verdict.saving and verdict.saving.share > 0:
        at_todays_price = sum(
            trial.seconds * relative_price(cheapest, trial.order.requested) for trial in history
        )
        seconds = at_todays_price / verdict.saving.share
        if verdict.projected:
            return counted(math.ceil(seconds / verdict.projected.baseline_seconds), "run")
        return f"{format_duration(seconds)} of training at today's speed"
    if verdict.name != "improved" or not verdict.speedup or verdict.speedup <= 1:
        return None
    spent = sum(trial.seconds for trial in history)
    projected = verdict.projected
    if projected and projected.baseline_seconds > projected.best_seconds:
        return counted(math.ceil(spent / (projected.baseline_seconds - projected.best_seconds)), "run")
    whole = [trial for trial in history if trial.state == "complete" and not trial.measured.cut_short]
    before = [t.measured.seconds for t in whole if t.is_unchanged_job]
    after = [t.measured.seconds for t in whole if t.params == verdict.params]
    if before and after and (saved := statistics.median(before) - statistics.median(after)) > 0:
        return counted(math.ceil(spent / saved), "run")
    return f"{format_duration(spent / (1 - 1 / verdict.speedup))} of training at today's speed"
