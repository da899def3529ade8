"""Which failures get another attempt: the cluster's, and a baseline's crash, which may be the probe's."""

import re
from dataclasses import replace

from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord

EVICTION_RETRIES = 2  # a third eviction is the cluster's habit, and no accident
CRASHES_WITH_PROBE = 2  # one crash may pass by itself, and so shows nothing about the probe

# The job's code or data is missing or cannot be read, whoever watches it.
_WILL_RECUR = re.compile(
    r"\b(ModuleNotFound|Import|Syntax|Indentation|Name|FileNotFound|Permission)Error\b"
    r"|command not found|can't open file|No module named"
)


def carries_probe(plan: Plan, record: TrialRecord) -> bool:
    return plan.probe and record.crashes < CRASHES_WITH_PROBE


def next_attempt(plan: Plan, record: TrialRecord, failure: Failure) -> tuple[TrialRecord, str] | None:
    """The record to run again with, and what people are told."""
    if failure.reason == "evicted" and record.attempt < EVICTION_RETRIES:
        return record, f"Trial {record.number} will run again. {failure.message}"
    if not (record.is_first_baseline and carries_probe(plan, record)) or failure.hint:
        return None
    if failure.reason not in ("crashed", "nccl", "rejected") or _WILL_RECUR.search(failure.message):
        return None
    crashes = CRASHES_WITH_PROBE if failure.reason == "rejected" else record.crashes + 1
    record = replace(record, crashes=crashes)
    how = "in case that passes"
    if not carries_probe(plan, record):
        how = "without the probe, as the probe may be the cause. If that works, so do all trials"
        if plan.protection.has_fence:
            how += ". Writes are still held back, unless you pass --allow-writes '*'"
    return record, f"The baseline failed ({failure.reason}). It runs once more {how}. {failure.message}"
