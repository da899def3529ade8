"""Tells when a fault is one that every trial will share, so that the study ends instead of paying for it."""

from collections.abc import Sequence

from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.events import Reason
from kubectl_zentune.model.expressions import guard_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import MEMORY_FAULTS, TrialRecord

IN_A_ROW = 3

# Where the unchanged job works, only these show that the knobs themselves are wrong.
_WRONG_KNOB: frozenset[Reason] = frozenset({"bad-flag", "rejected", "read-only", "held-write", "no-metric"})

_CURES: dict[Reason, str] = {
    "image": "Check the image's name and the job's imagePullSecrets.",
    "no-metric": "Name a metric that the log prints, give --regex, or use --minimize duration.",
    "not-finite": "Check that the job trains at all with these settings.",
    "bad-flag": "The program does not know this option. Check the knob's name and kind.",
    "read-only": "Give trials an empty folder with --scratch PATH, or allow writes with --writable VOLUME.\n"
    "Unless the command names PATH, that folder must exist on the volume.",
    "quota": "Ask for fewer resources, use --wait-resources, or use --submit-namespace.",
    "unschedulable": "Ask for fewer resources, use --wait-resources, or raise --start-timeout.",
    "rejected": "Correct what the message names. --dry-run=server tests a trial without running it.",
    "timeout": "Raise --timeout-per-trial or --start-timeout, or measure a speed with --reduce steady.\n"
    "To time whole runs of a long job, pass --minimize duration.",
    "evicted": "The cluster keeps evicting trials. Try --priority-class, or resume later.",
    "oom-cpu": "Raise the memory limit, or try smaller values.",
    "oom-gpu": "Try smaller values.",
    "shm": "Mount an emptyDir with medium: Memory at /dev/shm, or use fewer loader workers.",
}


def shared_fault(
    plan: Plan, finished: Sequence[TrialRecord], study: str, *, worked: bool
) -> ZentuneError | None:
    """Looks at the trials that this process saw finish; `worked` says whether any trial ever gave a value."""
    last, recent = finished[-1], finished[-IN_A_ROW:]
    if last.state != "failed" or last.reason is None:
        return None
    alike = len(recent) == IN_A_ROW and all(trial.reason == last.reason for trial in recent)
    are_the_first = last.role == "search" and sum(trial.role == "search" for trial in finished) == IN_A_ROW
    read_its_log = f"Read its log: kubectl zentune logs {study} {last.number}"
    cure = last.ruling.hint or _CURES.get(last.reason, read_its_log)
    lacks_guarded_metric = last.reason == "no-metric" and bool(last.ruling.hint)
    is_lacking = not worked and (last.reason == "image" or lacks_guarded_metric)
    needs_baseline = plan.objective is None or any(guard_of(each).uses_baseline for each in plan.guards)
    # Other settings may well cure a lack of memory, so that does not end a study at its baseline.
    if last.role == "baseline" and (last.reason not in MEMORY_FAULTS or needs_baseline):
        could_not_run = last.ruling.hint and last.reason not in ("no-metric", "guard")
        who = "The baseline could not run" if could_not_run else "The unchanged job failed"
        if not last.ruling.hint and last.reason not in ("image", "no-metric", "read-only", "evicted"):
            cure += "\nIf the job works only with the knobs set, pass --no-baseline."
        if lacks_guarded_metric or last.reason == "guard":
            cure += f"\nTo go on: kubectl zentune tune --resume {study} --guard '...'"
    elif is_lacking or (last.reason in ("read-only", "held-write") and last.order.goal.is_long):
        who = f"Trial {last.number} failed"
    elif alike and last.reason == "evicted":
        who = f"{IN_A_ROW} trials in a row failed"
    elif alike and are_the_first and _ends_study(last.reason, plan, worked):
        who = f"The first {IN_A_ROW} trials all failed"
    else:
        return None
    return ZentuneError(f"{who} ({last.reason}): {last.message}", cure)


def _ends_study(reason: Reason, plan: Plan, worked: bool) -> bool:
    if reason == "guard":  # the search has yet to find the edge
        return False
    if plan.allow_repeats:  # ZenithTune's scripts reject trials on purpose, and expect the rest to run
        return False
    return reason in _WRONG_KNOB if worked else True
