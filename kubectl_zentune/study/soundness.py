"""Whether a fast run did the job's work and can go on doing it. What the baseline does too is no fault."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Measured, TrialRecord
from kubectl_zentune.model.units import format_duration, format_number
from kubectl_zentune.model.work import LINES, Timing
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.sameness import objection

SAME_WORK = 0.9  # a last log line may come a little before the last step
SAME_AMOUNT = 1.1  # use of the CPU comes in bursts
OFTEN = 0.05  # of its later steps; loss scaling skips far fewer
SPARE = 0.1  # of the memory, for the long sample that no trial saw
MORE = 1.03  # two runs of one job differ by less in their memory
NOTABLE_GROWTH = 0.01  # of the limit, over half of the long run; allocators creep by less
FASTER_GROWTH = 1.5  # than the unchanged job's for the same work, whose short run tells it only roughly
UNKNOWN_LENGTH = 4 * 3600.0  # seconds that a job of unknown length is expected to last


def fault(runs: Runs, record: TrialRecord) -> Failure | None:
    """Why a run's speed does not count."""
    plan, objective = runs.plan, runs.objective
    unchanged = runs.reference if runs.reference and runs.reference.is_unchanged_job else None
    if record.is_unchanged_job:
        return None
    objected = objection(runs, record)
    failure = Failure("changes-training", objected.words) if objected else None
    if unchanged and plan.cheapest:
        failure = failure or _borrows_cpu(record, unchanged)
    if failure or not objective.is_speed or plan.is_scored_outside:
        return failure
    failure = stopped_learning(record, unchanged)
    if failure or unchanged is None:
        return failure
    short_run = next((each for each in runs.trials if each.number == record.order.repeats), record)
    return (
        _too_little_spare(record, unchanged, short_run.measured)
        or _will_not_last(record, unchanged)
        or less_work(plan, record, unchanged)
    )


def stopped_learning(record: TrialRecord, unchanged: TrialRecord | None) -> Failure | None:
    usual = unchanged.measured if unchanged else Measured()
    if record.measured.diverged and not usual.diverged:
        words = "Its loss or gradient norm became NaN or infinite, so its speed does not count."
        return Failure("not-finite", words)
    for name, share in record.measured.skipped.items():
        if share >= max(OFTEN, 2 * usual.skipped.get(name, 0.0)):
            is_memory = name == "skipped_for_memory"
            cause = "for lack of memory" if is_memory else "because their gradients overflowed"
            words = f"It skipped {share:.0%} of its steps {cause}, so its speed does not count."
            return Failure("oom-gpu" if is_memory else "not-finite", words)
    return None


def _borrows_cpu(record: TrialRecord, unchanged: TrialRecord) -> Failure | None:
    """With no limit to hold it, a lower request costs no speed until the node is busy."""
    used = record.measured.gauges.get("cpu_cores")
    request, usual = record.order.cpu_request, unchanged.order.cpu_request
    if not (used and request and usual) or request >= usual or used <= SAME_AMOUNT * request:
        return None
    words = f"It used {used:.2g} cores and requests {request:g}, so it would be slower on a busy node."
    return Failure("guard", words)


def less_work(plan: Plan, record: TrialRecord, unchanged: TrialRecord) -> Failure | None:
    """Whether every source that both runs have shows this one to end short of the unchanged job's work."""
    size = record.measured.step_size
    has_only_knobs = record.params.keys() <= {knob.name for knob in plan.knobs}
    if size is None or record.measured.resumed or not has_only_knobs:  # others may rightly change the steps
        return None
    if plan.objective and plan.objective.kind != "run-time":
        size = max(size, 1.0)  # a speed is fair to smaller steps, so only their number is at issue
    shortfalls = [_shortfall(own, base, size) for own, base in _paired(record.measured, unchanged.measured)]
    if not shortfalls or not all(shortfalls):
        return None
    return Failure("less-work", f"{shortfalls[0]} Doing less is not a gain in speed.")


def _paired(measured: Measured, usual: Measured) -> Iterator[tuple[Timing, Timing]]:
    for source, base in usual.timings.items():
        own = measured.timings.get(source)
        if source == LINES:
            continue  # they may come by the clock, and not by the step
        if own and own.form == base.form:
            yield own, base
        elif not (measured.timings or measured.cut_short or measured.printed):
            yield Timing(0, 0), replace(base, epoch_steps=None)


def _shortfall(own: Timing, base: Timing, size: float) -> str:
    lengths = [
        ("A whole run", own.total_steps, base.total_steps or base.steps, own.stride),
        ("An epoch", own.epoch_steps, base.epoch_steps, 0.0),
    ]
    for what, steps, needed, unseen in lengths:
        if steps is not None and needed and (steps + unseen) * size < SAME_WORK * needed:
            sized = "" if size == 1 else f" of {format_number(size)} times the size"
            return (
                f"{what} takes it {format_number(steps)} steps{sized}, and the unchanged job at least "
                f"{format_number(needed)}."
            )
    return ""


def lowers_limit(record: TrialRecord, unchanged: TrialRecord) -> bool:
    limit, usual = record.order.memory_limit, unchanged.order.memory_limit
    return limit is not None and (usual is None or limit < usual)


def _too_little_spare(record: TrialRecord, unchanged: TrialRecord, short_run: Measured) -> Failure | None:
    """`short_run` has the same settings, and saw as little of the job as `unchanged` did."""
    measured = record.measured
    for what, gauge, limit, is_tighter in (
        ("GPU memory", "peak_gpu_memory", measured.gauges.get("gpu_memory"), False),
        ("memory limit", "peak_memory", record.order.memory_limit, lowers_limit(record, unchanged)),
    ):
        used, early, usual = (each.gauges.get(gauge) for each in (measured, short_run, unchanged.measured))
        spends_more = bool(early and usual and early > MORE * usual)
        if used and limit and used > (1 - SPARE) * limit and (spends_more or is_tighter):
            words = (
                f"It used {used / limit:.0%} of its {what}. A tenth must stay spare for what no trial saw."
            )
            return Failure("memory-margin", words)
    return None


def seconds_to_limit(record: TrialRecord, unchanged: TrialRecord) -> float | None:
    """When a long run's memory would reach its limit, if it grows faster than it must and the job lasts."""
    measured, limit = record.measured, record.order.memory_limit
    growth, peak = measured.memory_growth, measured.peak_memory
    if not (growth and limit and peak and measured.cut_short and record.order.goal.is_long):
        return None
    speeds = [measured.value or 1.0, unchanged.value or 1.0]
    usual = (unchanged.measured.memory_growth or 0.0) * max(speeds) / min(speeds)
    if growth < FASTER_GROWTH * usual and not lowers_limit(record, unchanged):
        return None
    seconds = measured.seconds + (limit - peak) / growth
    return seconds if seconds < (measured.projected_seconds or UNKNOWN_LENGTH) else None


def _will_not_last(record: TrialRecord, unchanged: TrialRecord) -> Failure | None:
    measured, seconds = record.measured, seconds_to_limit(record, unchanged)
    grown = (measured.memory_growth or 0.0) * measured.seconds / 2
    if seconds and grown > NOTABLE_GROWTH * (record.order.memory_limit or 0):
        words = f"Its memory keeps growing, and would reach its limit after about {format_duration(seconds)}."
        return Failure("memory-margin", words)
    if record.order.goal.checkpoint and measured.cut_short and "checkpoint" not in measured.milestones:
        return Failure(
            "memory-margin",
            "It has a lower memory limit, and was not seen to save a checkpoint, when a job needs the most. "
            "Raise --min-window or --budget to reach one.",
        )
    return None
