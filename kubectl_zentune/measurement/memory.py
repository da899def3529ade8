"""Whether a trial that spends more memory than the unchanged job has enough to spare."""

from __future__ import annotations

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.units import format_duration

SPARE = 0.1
MORE = 1.03  # two runs of one job differ by less
NOTABLE_GROWTH = 0.01  # of the limit, over half of the long run
UNKNOWN_LENGTH = 4 * 3600.0  # seconds that a job of unknown length is expected to last


def lowers_limit(record: TrialRecord, unchanged: TrialRecord) -> bool:
    limit, usual = record.memory_limit, unchanged.memory_limit
    return limit is not None and (usual is None or limit < usual)


def too_little_spare(record: TrialRecord, unchanged: TrialRecord, short_run: TrialRecord) -> Failure | None:
    """`short_run` has the same settings and saw as little of the job as `unchanged` did."""
    for what, used, limit, early, usual in (
        ("GPU memory", *_gpu(record), _gpu(short_run)[0], _gpu(unchanged)[0]),
        (
            "memory limit",
            record.peak_memory,
            record.memory_limit,
            short_run.peak_memory,
            unchanged.peak_memory,
        ),
    ):
        spends_more = bool(early and usual and early > MORE * usual)
        is_tighter = what == "memory limit" and lowers_limit(record, unchanged)
        if used and limit and used > (1 - SPARE) * limit and (spends_more or is_tighter):
            words = (
                f"It used {used / limit:.0%} of its {what}. A tenth must stay spare for what no trial saw."
            )
            return Failure("memory-margin", words)
    return None


def _gpu(record: TrialRecord) -> tuple[float | None, float | None]:
    return record.metrics.get("peak_gpu_memory"), record.metrics.get("gpu_memory")


def seconds_to_limit(record: TrialRecord, unchanged: TrialRecord) -> float | None:
    """When a long run's memory would reach its limit, if it grows faster than it must and the job lasts."""
    growth, limit = record.memory_growth, record.memory_limit
    if not (growth and limit and record.peak_memory and record.cut_short):
        return None
    usual = (unchanged.memory_growth or 0.0) * _speedup(record, unchanged)
    if growth < 1.5 * usual and not lowers_limit(record, unchanged):
        return None  # the unchanged job takes as much for the same work
    seconds = record.last_attempt_seconds + (limit - record.peak_memory) / growth
    return seconds if seconds < (record.projected_seconds or UNKNOWN_LENGTH) else None


def _speedup(record: TrialRecord, unchanged: TrialRecord) -> float:
    values = [record.value or 1.0, unchanged.value or 1.0]
    return max(values) / min(values)


def will_not_last(record: TrialRecord, unchanged: TrialRecord) -> Failure | None:
    """For a long run that was cut short."""
    seconds = seconds_to_limit(record, unchanged)
    grown = (record.memory_growth or 0.0) * record.last_attempt_seconds / 2
    if seconds and grown > NOTABLE_GROWTH * (record.memory_limit or 0):
        words = f"Its memory keeps growing, and would reach its limit after about {format_duration(seconds)}."
        return Failure("memory-margin", words)
    if lowers_limit(record, unchanged) and "checkpoint" not in record.milestones:
        return Failure(
            "memory-margin",
            "It has a lower memory limit, and was not seen to save a checkpoint, when a job needs the most. "
            "Raise --min-window or --budget to reach one.",
        )
    return None
